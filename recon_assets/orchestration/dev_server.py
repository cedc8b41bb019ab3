"""`dagster dev` as `recon ui` starts it, without two warnings that do not apply there."""

import logging
import runpy
import warnings


def _applies(record: logging.LogRecord) -> bool:
    """Filter out the false warning that the project's dagster.yaml is unused.

    `recon ui` has copied that file to Dagster's home.
    """
    return "file will not be used to configure Dagster" not in record.getMessage()


if __name__ == "__main__":
    logging.getLogger("dagster").addFilter(_applies)
    # This warning recommends `dg dev`, which needs a project in dg's own layout.
    warnings.filterwarnings("ignore", "Function `dev_command` is superseded")
    runpy.run_module("dagster", run_name="__main__")
