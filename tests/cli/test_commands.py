import io
import subprocess
import sys
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numba
import polars as pl
import pytest
from samples import HOSTILE_TITLE, catalogue, lists, log_of, ring

from recpfn.cli.app import COMMANDS

MARKOV = ("events.csv", "--model", "markov")


@pytest.fixture(autouse=True)
def files(tmp_path):
    log_of({"007": "abc", "7": "ab", "8": "bd"}, clock=True).write_csv(tmp_path / "events.csv")
    (tmp_path / "items.csv").write_text("id,title,stock\na,Kettle,1\nb,Mug,1\nc,=1+1,0\nd,[red]\x1b[2JPot,1\n")


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_with_an_example(command, name):
    status, out, _ = command(name, "--help")
    assert status == 0 and f"Example: recpfn {name}" in out


def test_help_imports_nothing_heavy():
    code = "import sys, recpfn.cli.app as cli; cli.build_app(None); "
    code += "print({'torch', 'polars', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("model", ["evidence", "transformer"])
def test_the_main_job(command, model):
    status, out, _ = command(
        "recommend", "events.csv", "--items", "items.csv", "--model", model, "--titles", "-o", "o.csv"
    )
    found = pl.read_csv("o.csv", infer_schema=False)
    assert (status, out) == (0, "")
    assert {user: set(items) for user, items in lists(found).items()} == {
        "007": {"d"},
        "7": {"d"},
        "8": {"a"},
    }
    command("recommend", "events.csv", "--items", "items.csv", "--where", "stock=0", "--titles", "-o", "sold-out.csv")
    assert pl.read_csv("sold-out.csv").select("item_id", "title").unique().rows() == [("c", "'=1+1")]


def test_a_pipe_gets_plain_data_and_filters_apply(command):
    Path("deny.csv").write_text("user,item\n8,a\n")
    _, out, err = command("recommend", *MARKOV, "--items", "items.csv", "--where", "stock=1", "--deny", "deny.csv")
    assert lists(pl.read_csv(io.StringIO(out), infer_schema=False)) == {"007": ["d"], "7": ["d"]}
    assert "7 events from 7 rows" in err


def test_markup_and_escape_codes_stay_text_in_a_terminal(command, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for arguments in (["recommend"], ["explain", "--for-user", "007"]):
        _, out, _ = command(*arguments, *MARKOV, "--items", "items.csv")
        assert r"[red]\x1b[2JPot" in out and "\x1b[2J" not in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend", "absent.csv"], "no file absent.csv"),
        (["recommend", "items.csv"], "no item column"),
        (["recommend", "events.csv", "-o", "events.csv"], "would be overwritten"),
        (["recommend", "events.csv", "-o", "out.doc"], "must end in"),
        (["recommend", ".", "-o", "out.csv"], "need the same columns"),
        (["fit", "events.csv", "-o", "."], "not a saved recommender"),
        (["update", "absent", "events.csv"], "no folder absent"),
        (["evaluate", "events.csv", "--split", "random"], "split must be"),
        (["pretrain", "absent"], "no recipe"),
        (["simulate", "-o", "."], "exists already"),
    ],
)
def test_faulty_input_gives_status_2_and_one_message(command, arguments, message):
    status, out, err = command(*arguments)
    assert (status, out) == (2, "") and message in err and "Traceback" not in err


def test_update_reads_new_files_as_fit_did(command):
    Path("old.csv").write_text("who;what;date\n1;a;30/01/2024\n1;FEE;30/01/2024\n2;b;31/01/2024\n")
    Path("new.csv").write_text("who;what;date\n1;c;01/03/2024\n1;FEE;01/03/2024\n1;d;02/02/2024\n")
    command(
        "fit", "old.csv", "--user", "who", "--item", "what", "--drop-item", "FEE", "--model", "repeat", "-o", "shop"
    )
    assert command("update", "shop", "new.csv", "--remove-user", "2")[0] == 0
    out = command("recommend", "shop", "--include-seen")[1]
    assert lists(pl.read_csv(io.StringIO(out))) == {1: ["c", "d", "a"]}


def test_a_simulated_world_can_be_evaluated_with_an_outside_models_lists(command):
    command("simulate", "-o", "w", "--prior", "graph", "--items", 60, "--width", 8)
    command("evaluate", "w/events.csv", "--write-split", "split")
    context, histories = (pl.read_parquet(f"split/{part}.parquet") for part in ("context", "histories"))
    histories.select("query_id", item_id=pl.lit(context["item_id"][0]), rank=1).write_csv("mine.csv")
    flags = "--embeddings", "w/embeddings.parquet", "--recommendations", "mine=mine.csv", "--html", "r.html"
    status, out, _ = command("evaluate", "w/events.csv", "--include-seen", *flags)
    assert status == 0 and "\nmine " in out and "\nembknn " in out
    assert out.splitlines()[-1] in Path("r.html").read_text()


def test_the_demo_shows_three_households(command):
    status, out, _ = command("demo", "--households", 8)
    assert status == 0 and out.count("Household") == 3 and "(bought)" in out


def test_explain_draws_a_map_in_which_titles_stay_text(command, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(numba.config, "DISABLE_JIT", True)  # compiling UMAP takes two minutes, and the map is small
        import umap  # noqa: F401
    ring().write_csv("events.csv")
    catalogue().with_columns(title=pl.lit(HOSTILE_TITLE[::-1])).write_csv("items.csv")
    arguments = "explain", "events.csv", "--items", "items.csv", "--after", "i1", "--plot"
    assert command(*arguments, "map.svg")[0] == 0
    assert "suggestion" in (tmp_path / "map.svg").read_text() and ElementTree.parse(tmp_path / "map.svg")
    assert command(*arguments, "map.txt")[::2] == (2, "Error: map.txt must end in one of .png, .svg, .pdf.\n")


def test_a_file_of_histories_may_have_empty_rows(command, tmp_path):
    log_of({"ann": "abc"}).write_csv("events.csv")
    (tmp_path / "asked.csv").write_text("query_id;item_id\nx;a\n;\ny;b\n\n\n")
    found = pl.read_csv(io.StringIO(command("recommend", *MARKOV, "--histories", "asked.csv", "-k", "1")[1]))
    assert lists(found) == {"x": ["b"], "y": ["c"]}


def test_the_flags_for_types_orders_dislikes_and_users(command):
    rows = ["who,what,kind,bill,stars,device"]
    for user in range(40):
        rows += [
            f"u{user},a,look,,5,d{user % 2}",
            f"u{user},b,buy,o{user},5,d{user % 2}",
            f"u{user},c,buy,o{user},1,d{user % 2}",
        ]
    Path("log.csv").write_text("\n".join([*rows, "u0,d,look,,5,d0"]))
    Path("users.csv").write_text("who,city\nu0,Graz\nu1,Linz\n")
    reading = "--user who --item what --event kind --order bill --rating stars --liked-from 3 --users users.csv"
    assert command("fit", "log.csv", *reading.split(), "-o", "shop")[0] == 0
    asking = "--for-user u1 --target buy --exclude-seen buy --horizon step --context city=Graz --context device=d0"
    status, output, _ = command("recommend", "shop", *asking.split())
    assert (status, sorted(line.split(",")[1] for line in output.splitlines()[1:])) == (0, ["a", "d"])
    assert "--horizon" in command("recommend", "shop", "--after", "a", "--horizon", "visit")[2]


def test_help_lists_the_commands_for_research_apart(command):
    everyday, research = command("--help")[1].split("Commands for research:")
    assert "  recommend " in everyday and "  pretrain " in research and "  pretrain " not in everyday
