import asyncio
import os
import shutil
import signal

import asyncpg
import psutil
import pytest

from context_engine.embedded.postgres import POSTGRES, Postgres, database, revive
from context_engine.embedded.programs import install
from context_engine.errors import AnnieError, SettingError
from tests.waiting import until

pytestmark = pytest.mark.heavy
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root changes user")


async def query(url, statement):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(statement)
    finally:
        await connection.close()


async def test_it_is_postgres_18(database_url):
    assert (await query(database_url, "SHOW server_version")).startswith("18.")


async def test_case_and_words_are_understood_beyond_ascii(database_url):
    assert await query(database_url, "SELECT lower('ÉΩЖ')") == "éωж"
    words = "SELECT tsvector_to_array(to_tsvector('simple', '“CAFÉ”—Привет'))"
    assert await query(database_url, words) == ["café", "привет"]


async def test_a_configured_database_starts_nothing(configure, home):
    settings = configure(ANNIE_DATABASE_URL="postgresql://localhost/mine")
    async with database(settings) as url:
        await revive(settings)
    assert url == "postgresql://localhost/mine"
    assert not list(home.iterdir())


async def test_only_the_owner_can_connect_and_the_log_holds_no_speech(configure):
    server = Postgres(settings := configure())
    async with database(settings) as url:
        assert await query(url, "SHOW listen_addresses") == ""
        assert server.sockets.stat().st_mode & 0o777 == 0o700
        assert server.process().uids().effective != 0
        with pytest.raises(asyncpg.DataError):
            await query(url, "SELECT 'my secret'::int")
    assert "ready to accept" in server.log.read_text()
    assert "my secret" not in server.log.read_text()


async def test_first_starts_at_once_share_a_server_that_the_last_one_stops(
    configure, holder, is_gone
):
    holders = [await holder() for _ in range(3)]
    (url,) = {await each.address() for each in holders}
    process = Postgres(configure()).process()
    family = [process, *process.children()]
    await asyncio.gather(holders[0].leave(), holders[1].leave())
    assert await query(url, "SELECT 1") == 1
    assert not is_gone(process)
    await holders[2].leave()
    assert all(map(is_gone, family))


async def test_a_killed_holders_server_is_taken_over_and_stopped(configure, holder, is_gone):
    first = await holder()
    await query(await first.address(), "CREATE TABLE kept AS SELECT 7 AS n")
    process = Postgres(configure()).process()
    await first.kill()
    async with database(configure()) as url:
        assert await query(url, "SELECT n FROM kept") == 7
    assert is_gone(process)


async def test_a_server_ends_by_itself_once_all_its_holders_are_killed(configure, holder, is_gone):
    only = await holder()
    await only.address()
    family = psutil.Process(only.process.pid).children(recursive=True)
    assert Postgres(configure()).process() in family
    await only.kill()
    await until(lambda: all(map(is_gone, family)))


async def test_a_cancelled_start_leaves_no_process(configure):
    server, before = Postgres(settings := configure()), set(psutil.Process().children())

    async def start():
        async with database(settings):
            await asyncio.Event().wait()

    for begun in ("*/PG_VERSION", "data/postmaster.pid"):
        task = asyncio.create_task(start())
        await until(lambda begun=begun: list(server.folder.glob(begun)))
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert set(psutil.Process().children()) <= before


async def test_a_killed_server_comes_back_at_the_same_address_with_its_rows(configure, is_gone):
    settings = configure()
    async with database(settings) as url:
        await query(url, "CREATE TABLE kept AS SELECT 7 AS n")
        process = Postgres(settings).process()
        await revive(settings)
        assert Postgres(settings).process() == process
        process.kill()
        await until(lambda: is_gone(process))
        await asyncio.gather(revive(settings), revive(settings))
        assert await query(url, "SELECT n FROM kept") == 7
    await revive(settings)
    assert Postgres(settings).process() is None


async def test_process_ids_left_by_a_power_cut_are_not_trusted(configure):
    server = Postgres(settings := configure())
    async with database(settings):
        recorded = (server.data / "postmaster.pid").read_text().partition("\n")[2]
    owner = server.data.stat().st_uid
    bystander = psutil.Popen(["sleep", "600"], user=owner, start_new_session=True)
    try:
        (server.data / "postmaster.pid").write_text(f"{bystander.pid}\n{recorded}")
        (server.folder / "server.lock").write_text(f"{bystander.pid}\n")
        async with database(settings) as url:
            assert await query(url, "SELECT 1") == 1
        assert bystander.poll() is None
    finally:
        bystander.kill()
        bystander.wait()


async def test_a_start_killed_during_initdb_heals(configure, holder):
    server = Postgres(settings := configure())
    await install(POSTGRES, settings.cache)
    first = await holder()
    await until(lambda: list(server.folder.glob("*/PG_VERSION")))
    await first.kill()
    async with database(settings) as url:
        assert await query(url, "SELECT 1") == 1


async def test_ctrl_c_in_one_terminal_leaves_the_server_to_the_others(configure, holder, is_gone):
    first, server = await holder(), Postgres(configure())
    await first.address()
    second, process = await holder(), server.process()
    url = await second.address()
    os.killpg(first.process.pid, signal.SIGINT)
    await first.process.wait()
    assert await query(url, "SELECT 1") == 1
    os.killpg(second.process.pid, signal.SIGINT)
    await second.process.wait()
    assert is_gone(process)


@pytest.mark.parametrize("name", ["long" * 50, 'Zoë\'s "home", 100% $HOME #1 家'])
async def test_any_home_works_under_a_strict_umask(configure, home, strict_umask, name):
    settings = configure(ANNIE_HOME=home / "new" / name, PGPORT=1, PGUSER="someone")
    async with database(settings) as url:
        assert await query(url, "SHOW data_directory") == str(settings.home / "postgres/data")
    assert not Postgres(settings).sockets.exists()


async def test_a_copied_home_starts_and_a_damaged_one_says_why(configure, home):
    async with database(configure(ANNIE_HOME=home / "old")) as url:
        await query(url, "CREATE TABLE kept AS SELECT 7 AS n")
    shutil.copytree(home / "old", home / "new")
    settings = configure(ANNIE_HOME=home / "new")
    async with database(settings) as url:
        assert await query(url, "SELECT n FROM kept") == 7
    (Postgres(settings).data / "PG_VERSION").write_text("12\n")
    with pytest.raises(AnnieError, match=r"(?s)server\.log.*incompatible"):
        async with database(settings):
            pass


async def test_a_home_that_is_a_file_is_named(configure, home):
    (home / "file").touch()
    with pytest.raises(AnnieError, match="file is not a folder"):
        async with database(configure(ANNIE_HOME=home / "file")):
            pass


@as_root
async def test_root_is_told_which_folder_shuts_postgres_out(configure, home):
    (home / "closed").mkdir(0o700)
    with pytest.raises(SettingError, match=f"ANNIE_HOME.*chmod o\\+x {home}/closed`"):
        async with database(configure(ANNIE_HOME=home / "closed/annie")):
            pass
    POSTGRES.folder(home / "closed").mkdir(parents=True)
    with pytest.raises(SettingError, match=f"ANNIE_CACHE.*chmod o\\+x {home}/closed`"):
        async with database(configure(ANNIE_HOME=home, ANNIE_CACHE=home / "closed")):
            pass


@as_root
async def test_an_ordinary_user_runs_it_in_a_private_home(configure, home, holder):
    await install(POSTGRES, configure().cache)
    user = 1  # daemon: initdb needs a user that the system knows
    os.chown(home, user, user)
    home.chmod(0o700)
    ordinary = await holder(before=f"os.setgroups([]); os.setgid({user}); os.setuid({user})")
    assert await query(await ordinary.address(), "SELECT 1") == 1
    assert Postgres(configure()).process().uids().effective == user
    await ordinary.leave()
    assert Postgres(configure()).process() is None
