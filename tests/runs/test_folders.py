import json
import shutil

import pytest

from harness.runs import registry
from harness.runs.run import open_run
from harness.runs.writing import drafted, new_run_id
from harness.util.errors import RunError


def write(folder, name="shop", **result):
    run_id = new_run_id()
    with drafted(folder) as draft:
        (draft / "tuned").mkdir()
        (draft / "tuned/search_template.json").write_text('{"source": "tuned"}')
        (draft / "rankings.json").write_text("{}")
        (draft / "trials.jsonl").write_bytes(b'{"values": {"k1": 1}}\n' * 2)
        about = {"format_version": 1, "id": run_id, "name": name, "verdict": "adopt", "settings": {"tuned": {}}}
        (draft / "result.json").write_text(json.dumps(about | result))
    registry.save(folder, name, run_id)


@pytest.mark.parametrize("exists", [False, True])
def test_a_failure_leaves_no_part_of_a_run(tmp_path, exists):
    if exists:
        (tmp_path / "run").mkdir()
    with pytest.raises(KeyboardInterrupt), drafted(tmp_path / "run") as draft:
        (draft / "result.json").write_text("{}")
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.rglob("*")] == ["run"] * exists


@pytest.mark.parametrize("exists", [False, True])
def test_of_two_runs_that_race_for_a_folder_both_are_kept(tmp_path, exists):
    if exists:
        (tmp_path / "run").mkdir()
    with pytest.raises(RunError, match="This run is in") as raised, drafted(tmp_path / "run") as draft:
        (draft / "tuned").mkdir()
        (draft / "result.json").write_text("second")
        write(tmp_path / "run")
    assert open_run(tmp_path / "run").name == "shop"
    assert str(draft) in str(raised.value) and (draft / "result.json").read_text() == "second"


@pytest.mark.parametrize("name", ["shop", "../up and/away", "商品"])
def test_the_latest_run_is_found_by_name_and_its_settings_outlive_the_folder(tmp_path, name):
    write(tmp_path / "first", name)
    write(tmp_path / "second", name)
    assert open_run(name).path == tmp_path / "second"
    shutil.rmtree(tmp_path / "second")
    write(tmp_path / "second", "another")
    assert (open_run(name).name, open_run(name).search_template()) == (name, {"source": "tuned"})
    assert sorted(registry.names()) == sorted([name, "another"])


def test_an_unknown_name_suggests_a_saved_one(tmp_path):
    write(tmp_path / "run")
    with pytest.raises(RunError, match="Did you mean 'shop'"):
        open_run("shops")


@pytest.mark.parametrize(
    ("name", "content", "use"),
    [
        ("trials.jsonl", '{"values": {}}\n', lambda run: run.trials()),
        ("rankings.json", "[]", lambda run: run.rankings),
        ("manifest.json", "[]", lambda run: run.rankings),
        ("result.json", '{"format_version": 1}', lambda run: run.verdict),
        ("tuned/search_template.json", "{}", lambda run: run.search_template()),
    ],
)
def test_a_damaged_file_is_named_even_where_it_still_parses(tmp_path, name, content, use):
    write(tmp_path / "run")
    (tmp_path / "run" / name).write_text(content)
    with pytest.raises(RunError, match=f"{name} is damaged"):
        use(open_run(tmp_path / "run"))


def test_windows_line_ends_are_no_damage(tmp_path):
    write(tmp_path / "run")
    trials = tmp_path / "run/trials.jsonl"
    trials.write_bytes(trials.read_bytes().replace(b"\n", b"\r\n"))
    assert len(open_run(tmp_path / "run").trials()) == 2


def test_a_newer_format_is_refused(tmp_path):
    write(tmp_path / "run", format_version=2)
    with pytest.raises(RunError, match="newer"):
        open_run(tmp_path / "run")
