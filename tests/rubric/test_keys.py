"""Which key goes to which host. Nothing here makes a request."""

import pytest

from soundproof import InputError, Judge
from soundproof.rubric import Secret
from soundproof.rubric.keys import OPENAI_URL, Endpoint, resolve

A, B, LOCAL = "https://a.invalid/v1", "https://b.invalid/v1", "http://127.0.0.1:9/v1"
FOR_OPENAI = {"openai_api_key": Secret("client", ["api.openai.com"])}


@pytest.fixture
def endpoint(monkeypatch):
    def find(variables, secrets, base_url):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return resolve(Judge(base_url=base_url), secrets)

    return find


@pytest.mark.parametrize(
    ("variables", "secrets", "base_url", "url", "key"),
    [
        ({"OPENAI_API_KEY": "o\n"}, {"openai_api_key": None}, None, OPENAI_URL, "o"),
        ({"OPENAI_API_KEY": "o", "OPENAI_BASE_URL": A}, {}, None, A, "o"),
        ({"OPENAI_API_KEY": "o"}, {"OpenAI_API_Key": "client"}, None, OPENAI_URL, "client"),
        ({"OPENAI_API_KEY": "o", "CHAT_API_KEY": "c"}, FOR_OPENAI, None, OPENAI_URL, "c"),
        ({"CHAT_API_KEY": "c", "CHAT_BASE_URL": A, "OPENAI_BASE_URL": B}, {}, None, A, "c"),
        (
            {"CHAT_API_KEY": "c", "CHAT_BASE_URL": A},
            {"chat_api_key": Secret("s", ["*.invalid"])},
            None,
            A,
            "s",
        ),
        ({"CHAT_BASE_URL": LOCAL}, FOR_OPENAI, None, LOCAL, "client"),
        ({"CHAT_API_KEY": "c"}, {}, A, A, "c"),
        ({"OPENAI_API_KEY": "o"}, {}, LOCAL, LOCAL, "o"),
        ({"OPENAI_API_KEY": "o", "OPENAI_BASE_URL": A}, FOR_OPENAI, None, A, "o"),
    ],
)
def test_the_first_key_that_is_meant_for_the_host(endpoint, variables, secrets, base_url, url, key):
    assert endpoint(variables, secrets, base_url) == Endpoint(url, key)


@pytest.mark.parametrize(
    ("variables", "secrets", "base_url", "words"),
    [
        ({}, {"api_key": "SECRET"}, None, "no API key"),
        ({"OPENAI_API_KEY": "SECRET"}, {}, A, "meant for another host"),
        ({"OPENAI_API_KEY": "SECRET", "CHAT_BASE_URL": A}, {}, None, "no API key"),
        ({"CHAT_API_KEY": "SECRET", "CHAT_BASE_URL": A}, {}, B, "meant for another host"),
        ({"CHAT_BASE_URL": A}, FOR_OPENAI, None, "meant for another host"),
        ({"CHAT_API_KEY": "SECRET", "OPENAI_BASE_URL": LOCAL}, {}, None, "host is unclear"),
        ({"OPENAI_API_KEY": "SECRET\nx"}, {}, None, "character"),
        ({"OPENAI_BASE_URL": "SECRET:8000"}, {}, None, "OPENAI_BASE_URL should be a URL"),
    ],
)
def test_no_key_goes_astray(endpoint, variables, secrets, base_url, words):
    with pytest.raises(InputError, match=words) as refusal:
        endpoint(variables, secrets, base_url)
    assert "SECRET" not in str(refusal.value)


def test_settings_never_show_a_key():
    judge = Judge(api_key="SECRET")
    assert "SECRET" not in repr((judge, resolve(judge), Secret("SECRET"))) + judge.model_dump_json()
