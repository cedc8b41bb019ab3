"""Python's CSV parser, with no limit of its own on the size of a cell.

The default limit of 128 KiB is a setting of the `_csv` module, which the user's own code shares.
So Recon raises it on a private instance of that module.
"""

from importlib.util import find_spec, module_from_spec

_spec = find_spec("_csv")
assert _spec, "`_csv` is part of Python"
assert _spec.loader
_csv = module_from_spec(_spec)
_spec.loader.exec_module(_csv)
_csv.field_size_limit(2**31 - 1)

reader, Error = _csv.reader, _csv.Error
