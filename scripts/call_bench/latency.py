"""The arms of the latency benchmark, the order of their calls, and how they compare."""

import asyncio
import os
import time
from argparse import Namespace
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack
from itertools import cycle, islice
from typing import Any

from call_bench import figures
from call_bench.caller import Caller, Turn
from call_bench.cloud import DELAYS_MS
from call_bench.script import FACTS, TURNS_A_CALL, Clip, recorded
from call_bench.stage import Stage, note

USER = "default"
PIPECATS = ("stock", "expert")
IMPORTED_MESSAGES = 50_000
AFTER_CALL_SECONDS = 1.5  # long enough for the work that follows a call to be under way
STOP_SECONDS = 40  # for the servers to stop, and for a call that is slower than usual
#: The rounds in which each side arm has a call, with the same lines as Annie's of that round.
SIDE_ROUNDS = {"after_call": [1], "memory_off": [0, 4], "recording_off": [3], "import": [2]}


class Run:
    """Rounds of calls. In each, every arm says the same lines, and Annie's own call comes last.

    Only that call is recorded for the user, so no arm can recall another's answers.
    """

    def __init__(self, stage: Stage, options: Namespace, began: float) -> None:
        self._stage, self._options = stage, options
        self._deadline = began + options.minutes * 60 - STOP_SECONDS
        self.calls: dict[str, dict[int, list[Turn]]] = defaultdict(dict)
        self._seconds: dict[str, list[float]] = defaultdict(list)
        self.connect_seconds: dict[str, list[float]] = defaultdict(list)
        self.resident_mb: dict[str, int] = {}
        self.remarks: list[str] = []

    async def play(self) -> None:
        stage, options = self._stage, self._options
        script = recorded(options.recordings) if options.recordings else stage.clips
        clips = list(islice(cycle(script), options.turns))
        rounds = [clips[at : at + TURNS_A_CALL] for at in range(0, len(clips), TURNS_A_CALL)]
        for line in FACTS:
            if line.answer in stage.stock.get("system", "").lower():
                self.remarks.append(f"The briefing holds the answer to: {line.words}")
        for number, lines in enumerate(rounds):
            for arm in self._arms(number, len(rounds)):
                if arm in SIDE_ROUNDS and not self._has_time(len(rounds) - number):
                    self.remarks.append(f"No time was left for a call of {arm}.")
                else:
                    began = time.monotonic()
                    await self._call(arm, number, lines)
                    self._seconds[arm].append(time.monotonic() - began)

    def _arms(self, number: int, rounds: int) -> list[str]:
        side = [
            arm
            for arm, numbers in SIDE_ROUNDS.items()
            if self._options.every_round or number in [n % rounds for n in numbers]
        ]
        return [arm for arm in (*side, "stock", "expert", "annie") if arm in self._options.arms]

    def _has_time(self, rounds_left: int) -> bool:
        """Whether a side arm's call still leaves time for all of Annie's and stock's."""
        usual = {arm: sum(each) / len(each) for arm, each in self._seconds.items()}
        annie, stock = usual.get("annie", 0), usual.get("stock", 0) + usual.get("expert", 0)
        return time.monotonic() + annie + rounds_left * (annie + stock) < self._deadline

    async def _call(self, arm: str, number: int, lines: list[Clip]) -> None:
        stage, importing = self._stage, None
        async with AsyncExitStack() as stack:
            if arm == "after_call":
                stack.enter_context(stage.background())
                await asyncio.sleep(AFTER_CALL_SECONDS)
            else:
                await stage.settle()
            if arm == "import":
                importing = await stack.enter_async_context(stage.bulk_import(IMPORTED_MESSAGES))
            url, began = stage.urls.get(arm, stage.urls["annie"]), time.monotonic()
            if arm in PIPECATS:
                await stage.warm_stock()
            incognito = arm in ("recording_off", "after_call", "import")
            async with Caller.call(url, greet=False, incognito=incognito) as caller:
                self.connect_seconds[arm].append(time.monotonic() - began)
                caller.noise_dbfs = self._options.noise
                turns = await caller.converse(lines, stage.goodbye, self._options.listen)
                for name, size in stage.resident_mb().items():
                    self.resident_mb[name] = max(size, self.resident_mb.get(name, 0))
            if importing and importing.poll() is not None:
                self.remarks.append("The import ended before its call did.")
        self.calls[arm][number] = turns
        note(f"Round {number + 1}, {arm}: {' '.join(str(turn.ms) for turn in turns)} ms")
        for turn in turns if self._options.verbose else ():
            note(_described(turn))

    def arm(self, arm: str) -> dict[str, Any]:
        connects = [seconds * 1000 for seconds in self.connect_seconds[arm]]
        summary = figures.summary(self._turns(arm, arm))
        return summary | {
            "right": None if arm in PIPECATS else summary["right"],  # they have no memory
            "skill_turns": len(self._turns(arm, arm, by_skill=True)),
            "connect_and_warm_ms": figures.spread(connects)["p50_ms"],
        }

    def ratios(self) -> dict[str, float | None]:
        """Each over the rounds that both arms played, so over the same lines."""
        calls = self.calls.get("annie", {}).values()
        first, later = (
            figures.spread([t.ms for call in calls for t in call[part] if not t.by_skill])["p50_ms"]
            for part in (slice(1), slice(1, None))
        )
        ratios = {
            "annie_to_stock_p50": self._ratio("annie", "stock"),
            "annie_to_stock_p95": self._ratio("annie", "stock", "p95_ms"),
            "annie_to_expert_p50": self._ratio("annie", "expert"),
            "annie_to_expert_p95": self._ratio("annie", "expert", "p95_ms"),
            "skill_to_stock_p50": self._ratio("annie", "stock", by_skill=True),
            "memory_on_to_off": self._ratio("annie", "memory_off"),
            "recording_on_to_off": self._ratio("annie", "recording_off"),
            "first_turn_to_later": figures.ratio(first, later),
            "import_to_idle": self._ratio("import", "annie"),
            "after_call_to_idle": self._ratio("after_call", "annie"),
        }
        return {name: value for name, value in ratios.items() if value}

    def _ratio(
        self, top: str, bottom: str, figure: str = "p50_ms", *, by_skill: bool = False
    ) -> float | None:
        sides = (self._turns(*pair, by_skill=by_skill) for pair in ((top, bottom), (bottom, top)))
        return figures.ratio(*(figures.spread([t.ms for t in side])[figure] for side in sides))

    def _turns(self, arm: str, beside: str, *, by_skill: bool = False) -> list[Turn]:
        """Those of lines that Annie's model answered, or else her skills."""
        calls, others = self.calls.get(arm, {}), self.calls.get(beside, {})
        return [
            turn
            for number, call in calls.items()
            if number in others
            for turn, hers in zip(call, self.calls.get("annie", {}).get(number, call), strict=True)
            if hers.by_skill == by_skill
        ]


def measure(options: Namespace) -> dict[str, Any]:
    began = time.monotonic()
    with ExitStack() as stack:
        variables = dict(setting.split("=", 1) for setting in options.set)
        stage = Stage(stack, options.profile, {USER: options.messages}, **variables)
        stage.start_annie()
        if "memory_off" in options.arms:
            stage.start_annie("memory_off", "--user", "other", ANNIE_MEMORY="off")
        if "stock" in options.arms:
            stage.start_stock(USER)
        if "expert" in options.arms:
            stage.start_expert(USER)
        run = Run(stage, options, began)
        asyncio.run(run.play())
    return {
        "profile": options.profile,
        "cores": os.cpu_count(),
        "messages": options.messages,
        "listen_seconds": options.listen,
        "noise_dbfs": options.noise,
        "voices": "recordings" if options.recordings else "synthetic",
        **({"delays_ms": DELAYS_MS} if options.profile == "cloud" else {}),
        **{arm: run.arm(arm) for arm in options.arms if arm in run.calls},
        "ratios": run.ratios(),
        "ready_seconds": stage.ready_seconds,
        "resident_mb": run.resident_mb,
        "remarks": run.remarks,
        "seconds": round(time.monotonic() - began),
    }


def _described(turn: Turn) -> str:
    marks = {
        **figures.stages(turn),
        "recall": turn.trace.get("recall", {}).get("status"),
        "right": turn.right if turn.line.fact else None,
        "cut_off": turn.cut_off or None,
        "gaps": turn.gaps_ms or None,
        "barge_in": turn.barge_in_ms,
        "errors": turn.errors or None,
    }
    shown = " ".join(f"{name}={value}" for name, value in marks.items() if value is not None)
    heard = " | ".join(turn.heard.values())
    return f"  {turn.ms:5} ms  {shown}\n            {heard!r} -> {turn.reply[:100]!r}"
