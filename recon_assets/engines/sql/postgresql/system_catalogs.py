"""Says what each of PostgreSQL's system catalogs holds, and how its definitions are printed.

This is no list of what is compared. A catalog or a column that is not named here is compared as it
is stored. In the SQL, `k` is the catalog's row.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from recon_assets.engines.inventory import CHECK_OPTION
from recon_assets.engines.sql.postgresql.catalog import column_names
from recon_assets.engines.sql.postgresql.declarations import locale_sql
from recon_assets.engines.sql.postgresql.structure import IS_SWITCHED_OFF

# The catalogs that have no bearing on behaviour. Roles and tablespaces are left out too, since they
# belong to the cluster and not to a database.
LEFT_OUT = {
    "pg_description",  # comments
    *("pg_statistic", "pg_statistic_ext", "pg_statistic_ext_data"),  # the planner's statistics
    *("pg_largeobject", "pg_largeobject_metadata"),  # data, compared with the rows that name it
    "pg_subscription_rel",  # the progress of replication
}
# The catalogs whose rows are read with the object that they add to.
READ_WITH_OTHERS = {
    *("pg_aggregate", "pg_attrdef", "pg_attribute", "pg_depend", "pg_enum", "pg_foreign_table"),
    *("pg_index", "pg_inherits", "pg_init_privs", "pg_partitioned_table", "pg_range"),
    *("pg_seclabel", "pg_sequence", "pg_ts_config_map"),
}
# The options of a table or an index that only tune its storage.
_STORAGE_OPTIONS = (
    "^(fillfactor|autovacuum_|log_auto|vacuum_|toast|parallel_workers|deduplicate_items"
    "|fastupdate|gin_pending|buffering|pages_per_range|autosummarize)"
)
# What a column says of an object that does not use it. Later versions keep adding such columns.
USUAL_VALUES = {"pubgencols": "n", "datconnlimit": -1, "datallowconn": True, "typtypmod": -1}


@dataclass(frozen=True)
class SystemCatalog:
    """How to read the objects of one catalog."""

    parts: Mapping[str, str] = field(default_factory=dict)  # SQL for each part of a definition
    facts: Mapping[str, str] = field(default_factory=dict)  # SQL for fields of `Described`
    stated: str = ""  # the columns that the parts and the facts account for
    left_out: str = ""  # the columns that hold storage, statistics and the links between rows
    joined: str = "NULL::jsonb"  # SQL for the row that another catalog adds to this one
    acl_type: str = "NULL"  # SQL for the letter that `acldefault` knows such an object by
    added_later: Mapping[str, str] = field(default_factory=dict)  # the types of newer columns
    is_global: bool = False  # whether its objects lie in no schema


def _after(text: str, marker: str) -> str:
    """Return SQL for what follows a marker in a definition, without the names before it."""
    return f"substr({text}, strpos({text}, {marker}) + length({marker}))"


def _listed(query: str) -> str:
    return f"array_to_string(ARRAY({query}), ', ')"


def _sorted(array: str, where: str = "true") -> str:
    return _listed(f'SELECT one FROM unnest({array}) AS one WHERE {where} ORDER BY one COLLATE "C"')


def _is_used(*oids: str) -> str:
    return f"""EXISTS (SELECT FROM pg_depend WHERE refclassid = k.tableoid
                       AND refobjid IN ({", ".join(oids)}) AND deptype = 'n')"""


_UNNAMED = {"is_called_by_name": "false"}
_OPTIONS = _sorted("reloptions", f"one !~ '{_STORAGE_OPTIONS}|^check_option='")
_FUNCTION = "pg_get_functiondef(k.oid)"
_RELATIONS = SystemCatalog(
    parts={
        "query": "CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(k.oid) END",
        "index": f"""(SELECT concat(CASE WHEN indisunique THEN 'UNIQUE ' END, regexp_replace(
            {_after("pg_get_indexdef(k.oid)", "' USING '")}, ' WITH [(]\\w+=[^()]*[)]', ''))
            FROM pg_index WHERE indexrelid = k.oid)""",
        "options": f"replace({_OPTIONS}, '=on', '=true')",
        CHECK_OPTION: _sorted("reloptions", "one ~ '^check_option='"),
        "row security": "relrowsecurity",
        "row security for the owner": "relforcerowsecurity",
        "replica identity": f"""CASE WHEN relkind IN ('r', 'p') THEN CASE relreplident
            WHEN 'd' THEN 'DEFAULT' WHEN 'f' THEN 'FULL' ELSE coalesce((
                SELECT 'USING INDEX (' || array_to_string(
                    {column_names("indrelid", "indkey::int2[]")}, ', ') || ')'
                FROM pg_index WHERE indrelid = k.oid AND indisreplident), 'NOTHING') END END""",
        "durability": """CASE WHEN relkind IN ('r', 'p') THEN
            CASE relpersistence WHEN 'u' THEN 'UNLOGGED' ELSE 'LOGGED' END END""",
        "partition key": "CASE relkind WHEN 'p' THEN pg_get_partkeydef(k.oid) END",
        "bound": "pg_get_expr(relpartbound, k.oid)",
        "inheritance": _listed("""SELECT inhparent::regclass FROM pg_inherits
            WHERE inhrelid = k.oid AND NOT relispartition ORDER BY inhseqno"""),
        "row type": "nullif(reloftype, 0)::regtype",
        "access method": """(SELECT amname FROM pg_am
            WHERE oid = relam AND amtype = 't' AND amname <> 'heap')""",
        "server": f"""(SELECT srvname || ' ' || {_sorted("ftoptions")} FROM pg_foreign_table
            JOIN pg_foreign_server s ON s.oid = ftserver WHERE ftrelid = k.oid)""",
    },
    facts={
        "is_active": """relispopulated
            AND NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = k.oid AND NOT indisvalid)""",
        "is_called_by_name": "relkind NOT IN ('i', 'I')",
        "is_in_structure": f"relkind IN ('i', 'I') AND {_OPTIONS} = ''",
        "is_implied": "relkind IN ('i', 'I') AND relispartition",
    },
    stated="""reloptions relrowsecurity relforcerowsecurity relreplident relpersistence
        relpartbound reloftype relam relispopulated relkind relispartition
        indisunique indnullsnotdistinct indisprimary indisexclusion indimmediate indisvalid
        indisready indislive indisreplident indkey indcollation indclass indoption indexprs indpred
        partstrat partattrs partclass partcollation partexprs""",
    left_out="""reltype relfilenode reltablespace relpages reltuples relallvisible relallfrozen
        reltoastrelid relhasindex relnatts relchecks relhasrules relhastriggers relhassubclass
        relrewrite relfrozenxid relminmxid indexrelid indrelid indnatts indnkeyatts indisclustered
        indcheckxmin partrelid partnatts partdefid inhrelid inhparent inhseqno""",
    joined="""coalesce((SELECT to_jsonb(i) FROM pg_index i WHERE indexrelid = k.oid), '{}')
        || coalesce((SELECT to_jsonb(p) FROM pg_partitioned_table p WHERE partrelid = k.oid), '{}')
        || coalesce((SELECT to_jsonb(h) FROM pg_inherits h WHERE inhrelid = k.oid LIMIT 1), '{}')
    """,
    acl_type="CASE relkind WHEN 'S' THEN 's' ELSE 'r' END",
)
_CONSTRAINTS = SystemCatalog(
    parts={"definition": "pg_get_constraintdef(k.oid)"},
    facts={
        **_UNNAMED,
        "noun": """CASE WHEN contypid <> 0 THEN 'domain constraint' ELSE CASE contype
            WHEN 'p' THEN 'primary key' WHEN 'u' THEN 'unique constraint' WHEN 'c' THEN 'check'
            WHEN 'f' THEN 'foreign key' WHEN 'n' THEN 'not-null constraint'
            WHEN 'x' THEN 'exclusion constraint' ELSE 'constraint' END END""",
        "is_active": f"NOT {IS_SWITCHED_OFF}",
        "is_internal": "contypid <> 0",
        "is_in_structure": "contype IN ('p', 'u', 'f', 'c') OR contype = 'n' AND NOT connoinherit",
        # A constraint trigger is read as a trigger, and a plain NOT NULL with its column.
        "is_implied": """conparentid <> 0 OR contype = 't'
            OR coninhcount > 0 AND (SELECT relispartition FROM pg_class WHERE oid = conrelid)
            OR contype = 'n' AND convalidated AND NOT connoinherit""",
    },
    stated="""contype condeferrable condeferred conenforced convalidated confrelid confupdtype
        confdeltype confmatchtype connoinherit conperiod conkey confkey confdelsetcols conexclop
        conbin""",
    left_out="""conrelid contypid conindid conparentid conislocal coninhcount conpfeqop conppeqop
        conffeqop""",
)
_TRIGGERS = SystemCatalog(
    parts={
        "level": "CASE tgtype & 1 WHEN 1 THEN 'row' ELSE 'statement' END",
        "columns": _sorted(f"{column_names('tgrelid', 'tgattr::int2[]')}::text[]"),
        "condition": """substring(pg_get_triggerdef(k.oid)
            FROM ' FOR EACH (?:ROW|STATEMENT) WHEN (.*) EXECUTE FUNCTION ')""",
        "arguments": "replace(encode(tgargs, 'escape'), '\\000', ', ')",
        "firing on a replica": "tgenabled IN ('R', 'A')",
        "being a constraint": "tgconstraint <> 0",
        "deferral": "CASE WHEN tginitdeferred THEN 'deferred' WHEN tgdeferrable THEN 'allowed' END",
    },
    facts={
        **_UNNAMED,
        "function": "tgfoid::int8",
        "is_active": "tgenabled IN ('O', 'A')",
        "is_weakness": "tgparentid <> 0 AND tgenabled IN ('D', 'R')",
        "is_implied": """EXISTS (
            SELECT FROM pg_trigger p WHERE p.oid = k.tgparentid AND p.tgenabled = k.tgenabled)""",
        "timing": """CASE tgtype & 66 WHEN 2 THEN 'before' WHEN 64 THEN 'instead of'
            ELSE 'after' END""",
        "events": """ARRAY(SELECT event FROM (VALUES (4, 'insert'), (16, 'update'), (8, 'delete'),
            (32, 'truncate')) AS events (flag, event) WHERE tgtype & flag <> 0)""",
    },
    stated="tgtype tgattr tgqual tgnargs tgargs tgenabled tgdeferrable tginitdeferred tgfoid",
    left_out="tgrelid tgparentid tgisinternal tgconstraint",
)
_RULES = SystemCatalog(
    parts={
        "action": _after(
            "pg_get_ruledef(k.oid)",
            "(' TO ' || (pg_identify_object('pg_class'::regclass, ev_class, 0)).identity)",
        ),
        "firing on a replica": "ev_enabled IN ('R', 'A')",
    },
    facts={
        **_UNNAMED,
        "is_active": "ev_enabled IN ('O', 'A')",
        "timing": "CASE WHEN is_instead THEN 'instead of' ELSE 'after' END",
        "events": "ARRAY[('{select,update,insert,delete}'::text[])[ev_type::text::int]]",
    },
    stated="ev_type ev_enabled is_instead ev_qual ev_action",
    left_out="ev_class",
)
_POLICIES = SystemCatalog(
    parts={
        "command": "polcmd",
        "being permissive": "polpermissive",
        "roles": _sorted("polroles::regrole[]::text[]"),
        "USING": "pg_get_expr(polqual, polrelid)",
        "WITH CHECK": "pg_get_expr(polwithcheck, polrelid)",
    },
    facts=_UNNAMED,
    stated="polcmd polpermissive polroles polqual polwithcheck",
    left_out="polrelid",
)
_ROUTINES = SystemCatalog(
    parts={
        # From version 14 on, a procedure's arguments are printed with their default mode.
        "arguments": """CASE WHEN prokind = 'p' AND pronargdefaults = 0
            THEN regexp_replace(pg_get_function_arguments(k.oid), '(^|, )IN ', '\\1', 'g')
            ELSE pg_get_function_arguments(k.oid) END""",
        "result": "pg_get_function_result(k.oid)",
        "language": "(SELECT lanname FROM pg_language WHERE oid = prolang)",
        # A body that the server has parsed (BEGIN ATOMIC, RETURN) has no source.
        "body": f"""CASE prosrc WHEN '' THEN {_after(_FUNCTION, "' LANGUAGE sql'")}
            ELSE prosrc END""",
        "settings": _sorted("proconfig"),
        "security": "prosecdef",
        "volatility": "provolatile",
        "strictness": "proisstrict",
    },
    facts={
        "noun": "CASE WHEN prorettype = 'trigger'::regtype THEN 'trigger function' END",
        "detail": "'(' || oidvectortypes(proargtypes) || ')'",
        "is_called_by_name": "prorettype <> 'trigger'::regtype",
        "is_internal": "prorettype = 'trigger'::regtype",
    },
    stated="""pronargs pronargdefaults proargtypes proallargtypes proargmodes proargnames
        proargdefaults provariadic prorettype proretset prolang prosrc prosqlbody proconfig
        prosecdef provolatile proisstrict""",
    left_out="aggfnoid",
    joined="(SELECT to_jsonb(a) FROM pg_aggregate a WHERE aggfnoid = k.oid)",
    acl_type="'f'",
)
_TYPES = SystemCatalog(
    parts={
        "base type": "format_type(nullif(typbasetype, 0), typtypmod)",
        "default": "coalesce(pg_get_expr(typdefaultbin, 0), typdefault)",
        "labels": _listed("""SELECT quote_literal(enumlabel) FROM pg_enum
            WHERE enumtypid = k.oid ORDER BY enumsortorder"""),
        "order": """(SELECT opcname FROM pg_range JOIN pg_opclass o ON o.oid = rngsubopc
            WHERE rngtypid = k.oid)""",
        "multirange": """(SELECT m.typname FROM pg_range r
            JOIN pg_type m ON m.oid = (to_jsonb(r) ->> 'rngmultitypid')::oid WHERE rngtypid = k.oid
             AND m.typname NOT IN (k.typname || '_multirange',
                                   regexp_replace(k.typname, 'range', 'multirange')))""",
    },
    # Across engines, a type is judged through the columns that use it.
    facts={"relation": "typrelid::int8", "is_internal": _is_used("k.oid", "typarray")},
    stated="typbasetype typtypmod typdefault typdefaultbin rngsubopc rngmultitypid",
    left_out="typrelid typarray typstorage typndims rngtypid",
    joined="(SELECT to_jsonb(r) FROM pg_range r WHERE rngtypid = k.oid)",
    acl_type="'T'",
)
_PUBLICATION = "(SELECT pubname FROM pg_publication WHERE oid = {})"

CATALOGS: Mapping[str, SystemCatalog] = {
    "pg_class": _RELATIONS,
    "pg_constraint": _CONSTRAINTS,
    "pg_trigger": _TRIGGERS,
    "pg_rewrite": _RULES,
    "pg_policy": _POLICIES,
    "pg_proc": _ROUTINES,
    "pg_type": _TYPES,
    "pg_namespace": SystemCatalog(facts={"is_internal": "true"}, acl_type="'n'"),
    "pg_database": SystemCatalog(
        parts={
            "encoding": "pg_encoding_to_char(encoding)",
            "default collation": locale_sql("k", "dat", "datlocprovider"),
        },
        stated="encoding datlocprovider datcollate datctype datlocale daticulocale daticurules",
        left_out="""datfrozenxid datminmxid dattablespace datlastsysoid datcollversion
            dathasloginevt datistemplate""",
        acl_type="'d'",
    ),
    "pg_collation": SystemCatalog(
        parts={"locale": locale_sql("k", "coll", "collprovider")},
        facts={"is_internal": _is_used("k.oid")},
        stated="collprovider collcollate collctype colllocale colliculocale collicurules",
        left_out="collversion collencoding",
    ),
    "pg_extension": SystemCatalog(
        parts={
            "version": "extversion",
            "schema": """(SELECT nspname FROM pg_namespace
                WHERE oid = extnamespace AND nspname <> ALL (current_schemas(true)))""",
        },
        stated="extversion",
        left_out="extconfig extcondition",
        is_global=True,
    ),
    "pg_event_trigger": SystemCatalog(
        parts={"tags": _sorted("evttags"), "firing on a replica": "evtenabled IN ('R', 'A')"},
        facts={**_UNNAMED, "function": "evtfoid::int8", "is_active": "evtenabled IN ('O', 'A')"},
        stated="evttags evtenabled evtfoid",
        is_global=True,
    ),
    "pg_publication": SystemCatalog(is_global=True),
    "pg_publication_rel": SystemCatalog(
        parts={
            "row filter": "pg_get_expr(prqual, prrelid)",
            "columns": _sorted(f"{column_names('prrelid', 'prattrs::int2[]')}::text[]"),
        },
        facts={"noun": "'place in the publication'", "name": _PUBLICATION.format("prpubid")},
        stated="prpubid prqual prattrs",
        added_later={"prqual": "pg_node_tree", "prattrs": "int2vector"},
        left_out="prrelid",
    ),
    "pg_publication_namespace": SystemCatalog(
        facts={"noun": "'schema in the publication'", "name": _PUBLICATION.format("pnpubid")},
        stated="pnpubid",
    ),
    "pg_default_acl": SystemCatalog(
        parts={
            "role": "pg_get_userbyid(defaclrole)",
            "schema": """(SELECT CASE WHEN nspname = ANY (current_schemas(false)) THEN 'compared'
                ELSE quote_literal(nspname) END FROM pg_namespace WHERE oid = defaclnamespace)""",
        },
        facts={**_UNNAMED, "noun": "'default privileges'", "name": "'of ' || defaclrole::regrole"},
        stated="defaclrole",
        is_global=True,
    ),
    "pg_operator": SystemCatalog(
        parts={"commutator": "oprcom::regoperator", "negator": "oprnegate::regoperator"},
        facts={"detail": "format('(%s, %s)', oprleft::regtype, oprright::regtype)"},
        stated="oprcom oprnegate",
    ),
    "pg_ts_config": SystemCatalog(
        parts={
            "mappings": _listed("""SELECT maptokentype || ' ' || mapdict::regdictionary
                FROM pg_ts_config_map WHERE mapcfg = k.oid ORDER BY maptokentype, mapseqno""")
        }
    ),
    # The name of a member of an operator family has its family and its types.
    "pg_amop": SystemCatalog(stated="amopfamily amoplefttype amoprighttype amopmethod"),
    "pg_amproc": SystemCatalog(stated="amprocfamily amproclefttype amprocrighttype"),
    "pg_foreign_data_wrapper": SystemCatalog(
        {"options": _sorted("fdwoptions")}, stated="fdwoptions", acl_type="'F'", is_global=True
    ),
    "pg_foreign_server": SystemCatalog(
        {"options": _sorted("srvoptions")}, stated="srvoptions", acl_type="'S'", is_global=True
    ),
    "pg_user_mapping": SystemCatalog({"options": _sorted("umoptions")}, stated="umoptions umuser"),
    "pg_language": SystemCatalog(acl_type="'l'", is_global=True),
    **dict.fromkeys(("pg_am", "pg_cast", "pg_transform"), SystemCatalog(is_global=True)),
    **dict.fromkeys(("pg_conversion", "pg_opclass", "pg_opfamily"), SystemCatalog()),
    **dict.fromkeys(("pg_ts_dict", "pg_ts_parser", "pg_ts_template"), SystemCatalog()),
}
# The columns of `pg_attribute` that a column's definition accounts for, or that hold its storage.
OF_A_COLUMN = """attname attacl atttypid atttypmod attcollation attnotnull atthasdef attidentity
    attgenerated attrelid attnum attlen attndims attcacheoff attbyval attalign attstorage
    attcompression attstattarget attoptions atthasmissing attmissingval attislocal attinhcount"""
