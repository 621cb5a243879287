import gc
import subprocess
import sys

import pytest

from recpfn.cli.process import pause_gc


def test_the_collector_runs_again_after_an_import_that_fails():
    with pytest.raises(ImportError), pause_gc():
        assert not gc.isenabled()
        import recpfn.missing  # noqa: F401
    assert gc.isenabled()


def test_a_block_that_imports_nothing_new_exempts_nothing():
    n_frozen = gc.get_freeze_count()
    with pause_gc():
        import recpfn.errors  # noqa: F401
    assert gc.get_freeze_count() <= n_frozen


def test_a_command_imports_no_other_and_a_misspelt_one_gets_a_suggestion(command):
    code = "import sys, recpfn.cli.app as cli; cli.build_app('recommend'); print('recpfn.cli.serve' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
    status, _, err = command("recomend")
    assert status == 2 and "'recommend'" in err
