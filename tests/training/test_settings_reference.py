import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_settings_reference_is_up_to_date(capsys):
    runpy.run_path(str(ROOT / "scripts" / "settings_reference.py"), run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs" / "settings.md").read_text()
