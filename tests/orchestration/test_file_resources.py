from pathlib import Path

from recon_assets import CsvResource, JsonResource
from recon_assets.spec.options import FileEscape, FileOptions


def test_a_resource_says_how_its_export_was_written():
    def options(resource):
        return resource.load().endpoint("export", Path()).file_options

    assert options(CsvResource(url="a.tsv", escape="backslash")) == FileOptions(
        escape=FileEscape.BACKSLASH
    )
    assert options(JsonResource(url="a.json", extended_json=True)) == FileOptions(
        extended_json=True
    )
