import httpx
import pytest

from context_engine.errors import SettingError
from context_engine.http.app import create_app


async def test_a_proxys_host_and_origin_get_in_and_nothing_like_them_does(open_engine):
    own = [
        {"Host": "annie.example"},
        {"Host": "annie.example:443", "Origin": "https://annie.example"},
        {"Host": "127.0.0.1:7860", "Origin": "https://annie.example"},
        {"Host": "den.example", "Origin": "https://den.example:8443"},
        {"Host": "localhost:7860", "Origin": "http://localhost:7860"},
    ]
    foreign = [
        {"Host": "annie.example.other.example"},
        {"Host": "sub.annie.example"},
        {"Host": "annie.example", "Origin": "http://annie.example"},
        {"Host": "annie.example:8443", "Origin": "https://annie.example:8443"},
        {"Host": "annie.example", "Origin": "https://other.example"},
    ]
    public = "https://Annie.example:443/talk/, https://den.example:8443"
    async with (
        open_engine(ANNIE_PUBLIC_URL=public) as engine,
        httpx.AsyncClient(transport=httpx.ASGITransport(create_app(engine))) as client,
    ):
        for headers in own + foreign:
            response = await client.get("http://localhost/healthz", headers=headers)
            assert response.status_code == (200 if headers in own else 403), headers


@pytest.mark.parametrize(
    "url", ["annie.example", "https://*.example", "https://a:b@annie.example", "https://a:port"]
)
def test_a_public_url_that_names_no_one_origin_is_refused(configure, url):
    with pytest.raises(SettingError, match="ANNIE_PUBLIC_URL"):
        configure(ANNIE_PUBLIC_URL=url)
