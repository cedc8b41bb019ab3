"""The kinds of structure that a database has."""

from enum import StrEnum


class Aspect(StrEnum):
    """A kind of structure, as results and waivers name it."""

    PRIMARY_KEY = "primary_key"
    UNIQUE = "unique"
    NOT_NULL = "not_null"
    FOREIGN_KEY = "foreign_key"
    CHECK = "check"  # or an exclusion constraint
    DEFAULT = "default"  # or a generated column, or ON UPDATE
    INDEX = "index"
    SEQUENCE = "sequence"
    TYPE = "type"  # of a column, or one that the user defined
    COLLATION = "collation"
    TRIGGER = "trigger"  # or a rewrite rule
    VIEW = "view"  # materialized or not
    ROUTINE = "routine"
    POLICY = "policy"  # or the switch for row security
    PARTITION = "partition"
    REPLICA_IDENTITY = "replica_identity"
    EVENT = "event"  # a job that the server runs on a schedule
    EXTENSION = "extension"
    PRIVILEGE = "privilege"  # or an owner
    SETTING = "setting"  # of a column, a table or a database
    OTHER = "other"  # anything else in the catalog
