import pytest
from openai import AsyncOpenAI

from tests.fixtures.annie import read_journal
from transcripts import reader
from transcripts.records import Message, latest
from voice.recorder import flush_journals


class Site:
    """A server, and OpenAI's own client of it."""

    def __init__(self, served):
        self.served, self.url, self.settings = served, f"{served.url}/v1", served.settings
        self.client = AsyncOpenAI(base_url=self.url, api_key="anything", max_retries=0)

    async def journals(self, user="default"):
        await flush_journals(user)
        paths = self.settings.transcripts.glob(f"{user}/*.jsonl")
        return sorted(paths, key=lambda path: read_journal(path)[0]["started_at"])

    async def records(self, type):
        every = [record for path in await self.journals() for record in read_journal(path)]
        return [record for record in every if record["type"] == type]

    async def messages(self):
        """Each message of every journal, as it now stands."""
        found = []
        for path in await self.journals():
            with path.open("rb") as file:
                records = latest(map(reader.parse, reader.lines(file))).values()
            found += [record for record in records if isinstance(record, Message)]
        return found

    async def said(self):
        return [message.text for message in await self.messages()]


@pytest.fixture
async def site(serve):
    """`annie = await site(**variables)`, as for `serve`."""
    sites = []

    async def site(**variables):
        sites.append(Site(await serve(**variables)))
        return sites[-1]

    yield site
    for one in sites:
        await one.client.close()
