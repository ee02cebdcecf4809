"""The real kimina-client, against `soundproof serve` with no task file."""

import asyncio
import subprocess

import httpx2
import pytest
from kimina_client import AsyncKiminaClient, Infotree, KiminaClient, Snippet, VerifyResponse
from kimina_client.proof_utils import parse_client_response
from serving import Server, clean_environment, eventually, serve_command
from snippets import snippets

from soundproof.lean.toolchain import find_toolchain

TOKEN = "vole"
GOOD = "theorem t (a b : Nat) : a + b = b + a := by omega"
SORRY = "theorem t (n : Nat) : n < n := by sorry"
AXIOM = "axiom cheat : False\ntheorem t : 1 = 2 := cheat.elim"
ENDLESS = "partial def f (n : Nat) : Nat := f (n + 1)\n#eval f 0"
STAND_IN = {
    "lakefile.toml": 'name = "stand-in"\ndefaultTargets = ["Mathlib"]\n[[lean_lib]]\nname = "Mathlib"\n',
    "Mathlib.lean": "import Mathlib.Init\nimport Mathlib.Facts\n",
    "Mathlib/Init.lean": 'macro "lemma " n:ident " : " t:term " := " p:term : command => '
    "`(theorem $n : $t := $p)\n",
    "Mathlib/Facts.lean": "theorem fact : 1 = 1 := rfl\naxiom assumed : 1 = 2\n"
    "theorem shaky : 2 = 1 := assumed.symm\n",
}


@pytest.fixture(scope="module")
def plain():
    with Server(None, "--no-kimina-strict", "--workers", 1, token=TOKEN) as server:
        yield server


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    (root / "Mathlib").mkdir()
    for name, text in STAND_IN.items():
        (root / name).write_text(text)
    toolchain = find_toolchain()
    subprocess.run([toolchain.lake, "build"], cwd=root, env=toolchain.environment(), check=True)
    with Server(None, "--project", root, "--workers", 1, "--timeout", 2) as server:
        yield server


def check(server, *codes, **options):
    """Results in the order of `codes`."""
    given = [Snippet(id=str(number), code=code) for number, code in enumerate(codes)]
    results = KiminaClient(server.url, server.token).check(given, show_progress=False, **options).results
    return sorted(results, key=lambda each: int(each.id))


def statuses(results):
    return [each.analyze().status.value for each in results]


def test_the_manuals_example(strict, capsys):
    [code] = snippets("kimina.md")
    assert code.count("http://") == code.count('"http://127.0.0.1:8080"') == 1
    exec(code.replace("http://127.0.0.1:8080", strict.url), {})
    assert capsys.readouterr().out.split() == ["valid", "sorry", "lean_error"]


def test_the_clients_own_checks(plain):
    client = KiminaClient(plain.url, TOKEN)
    client.test()
    assert client.health() == httpx2.get(plain.url, trust_env=False).json() == {"status": "ok"}
    assert "Kimina's routes" in plain.banner and "without --project" in plain.log()


def test_each_status(plain):
    before = plain.metric("soundproof_snippets_total")
    codes = GOOD, SORRY, "example : 1 = 2 := rfl", ENDLESS, AXIOM, GOOD
    results = check(plain, *codes, timeout=1, batch_size=4, debug=True)
    assert statuses(results) == ["valid", "sorry", "lean_error", "timeout_error", "valid", "valid"]
    assert results[1].response["sorries"] == [
        {"pos": {"line": 1, "column": 34}, "endPos": {"line": 1, "column": 39}, "goal": "n : Nat\n⊢ n < n"}
    ]
    assert results[0].time > 0 and set(results[0].diagnostics) == {"cpu_max", "memory_max"}
    assert plain.metric("soundproof_snippets_total") == before + len(codes)


def test_the_async_client(strict):
    async def run():
        client = AsyncKiminaClient(strict.url)
        try:
            return await client.check([GOOD, AXIOM], show_progress=False)
        finally:
            await client.close()

    assert statuses(asyncio.run(run()).results) == ["valid", "lean_error"]


def test_a_library_is_audited_and_its_parts_stand_for_all_of_it(strict):
    header = "import Mathlib.Init\n"
    results = check(strict, f"{header}lemma a : 1 = 1 := fact", f"{header}theorem b : 2 = 1 := shaky")
    assert statuses(results) == ["valid", "lean_error"]
    [message] = results[1].response["messages"]
    assert "`assumed`" in message["data"] and message["pos"] == {"line": 2, "column": 8}


def test_the_servers_timeout_caps_the_clients(strict):
    [result] = check(strict, ENDLESS, timeout=600)
    assert statuses([result]) == ["timeout_error"] and "in 2 seconds" in result.error


def test_infotree_is_refused_in_words_that_reach_the_caller(plain):
    [result] = check(plain, GOOD, infotree=Infotree.original)
    assert statuses([result]) == ["server_error"] and "does not support `infotree`" in result.error


def test_verify_is_read_by_the_clients_parser(strict):
    codes = [{"custom_id": number, "proof": code} for number, code in enumerate([GOOD, SORRY, AXIOM])]
    answer = VerifyResponse.model_validate(strict.http.post("/verify", json={"codes": codes}).json())
    parsed = [parse_client_response(each) for each in answer.results]
    assert [each["is_valid_no_sorry"] for each in parsed] == [True, False, False]
    assert [each["is_valid_with_sorry"] for each in parsed] == [True, True, False]


def test_a_wrong_key_is_a_server_error(plain):
    answer = KiminaClient(plain.url, "wrong", n_retries=1).check(GOOD, show_progress=False)
    assert statuses(answer.results) == ["server_error"]


def test_work_stops_when_its_client_goes_away(plain):
    KiminaClient(plain.url, TOKEN, http_timeout=1, n_retries=1).check(
        ENDLESS, timeout=600, show_progress=False
    )
    eventually(lambda: plain.metric("soundproof_cancelled_total") == 1)
    # The server has one worker.
    assert statuses(check(plain, GOOD)) == ["valid"]


def test_a_bad_project_stops_the_start(tmp_path):
    command = serve_command(None, "--project", tmp_path / "absent")
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "absent" in done.stderr and not done.stdout
