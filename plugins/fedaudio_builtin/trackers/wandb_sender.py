"""The process that talks to W&B, at a low priority. It reads a JSON message a line, each with a `folder`.

`begin` opens a "run", or sends the summary of a "sweep"; `line` is a round; with neither, the run is over.
"""

import functools
import io
import json
import os
import queue
import re
import shutil
import signal
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

import fedaudio

SENT = ".wandb-sent"
_FACTS = ("table", "corpus", "setting", "metric", "synthetic", "partial", "clients", "fingerprint")
_FOUND = ("engine", "device", "versions", "label_error_rate", "validation_noisy")
# The command line, host name, repository, packages and console would give away local details.
_PRIVATE: dict[str, Any] = {
    "host": "fedaudio",
    "console": "off",
    "disable_git": True,
    "save_code": False,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}
_PATH = re.compile(r"""(?:^|(?<=[\s='"\[]))(?:~?/|[A-Za-z]:\\|\\\\)\S.*""", re.DOTALL)
# Patterns of files to skip may name speakers, and a tracker's options may hold its key.
_WITHHELD = ("ignore", "trackers")
_UPLOAD_SECONDS = 120

_one_at_a_time = threading.Lock()
"""Neither `wandb.init` nor matplotlib promises to work on several threads."""
_unreachable = threading.Event()
"""Set after one failure, so that a node with no network does not wait again for every run."""


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    if hasattr(os, "nice"):
        os.nice(10)
    lines: dict[str, queue.SimpleQueue] = {}
    threads = []
    try:
        for message in (json.loads(text) for text in sys.stdin if text.endswith("\n")):
            folder, kind = message.pop("folder"), message.pop("begin", None)
            if not kind:
                lines[folder].put(message.get("line"))
                continue
            lines[folder] = queue.SimpleQueue()
            rounds = iter(lines[folder].get, None)
            send = functools.partial(send_run, rounds=rounds) if kind == "run" else send_sweep
            threads.append(threading.Thread(target=_attempt, args=(send, Path(folder), message)))
            threads[-1].start()
    finally:
        for waiting in lines.values():
            waiting.put(None)
        for thread in threads:
            thread.join()


def send_run(folder: Path, destination: dict[str, Any], rounds: Iterator[dict[str, float]]) -> None:
    run = fedaudio.RunRecord(folder)
    facts, config = run.facts(), run.config()
    (fold,), (seed,), corpus = config.pop("folds"), config.pop("seeds"), facts["corpus"]
    copies = {f"test/{facts['metric']}": "score", "train/loss": "train_loss", "test/loss": "test_loss"}
    with _opened(
        folder,
        **destination,
        id=facts["uuid"],
        name=run.id,
        # With the id, so that runs of other settings, code or data are never averaged under one label.
        group=f"{private(f'{corpus}, ' + facts['setting'])[:110]} ({facts['setting_id'][:6]})",
        job_type=facts["table"][:64],
        config=private(config | {"fold": fold, "seed": seed} | {name: facts[name] for name in _FACTS}),
    ) as report:
        report.define_metric("round")
        report.define_metric("*", step_metric="round")
        first_unseen, last, number = report.step, config["federation"]["rounds"], 0
        for line in rounds:
            if (number := int(line["round"])) >= first_unseen:
                extras = {f"{corpus}/{name}": line[key] for key, name in copies.items() if key in line}
                pictures = ["clients"] * (number == 1) + ["confusion"] * (number == last)
                extras |= {name: _picture(run, name) for name in pictures}
                report.log(line | extras, step=number, commit=True)
        facts, summary = run.facts(), run.summary()
        report.config.update({name: facts[name] for name in _FOUND if name in facts}, allow_val_change=True)
        report.summary.update(summary)
        report.finish(exit_code=0 if facts["status"] == "finished" else 1)
    if facts["status"] == "diverged" or (facts["status"] == "finished" and number == last):
        (folder / SENT).touch()


def send_sweep(folder: Path, destination: dict[str, Any]) -> None:
    """The folder's one summary run, with the tables as they are printed."""
    import wandb

    results, rows = fedaudio.read_results(folder), []
    for section in results.sections:
        merged: dict[str, dict[str, str]] = {}
        for grid in section.grids():
            for line in grid.lines:
                merged.setdefault(line[0], {}).update(zip(grid.columns, line, strict=True))
        notes = " ".join(private(section.notes()))
        rows += [{"Corpus": section.heading, **private(row), "Notes": notes} for row in merged.values()]
    headings = sorted(dict.fromkeys(heading for row in rows for heading in row), key="Notes".__eq__)
    with FileLock(folder / ".wandb-lock"):
        if not (name := folder / ".wandb-id").exists():
            name.write_text(uuid.uuid4().hex)
    table = results.outcomes[0].setting.table
    # A table waits in this folder to be uploaded. Its default is the home folder, which outlives the results.
    os.environ["WANDB_DATA_DIR"] = str(folder / "wandb")
    about = {"name": f"{table} summary", "job_type": "summary", "config": {"table": table}}
    with _opened(folder, **destination, **about, id=name.read_text()) as report:
        report.log(
            {"table": wandb.Table(list(headings), [[row.get(h, "") for h in headings] for row in rows])}
        )


def private(value: Any) -> Any:
    """Less every local path, with whatever follows it in the same text, and the keys withheld."""
    if isinstance(value, dict):
        return {name: private(each) for name, each in value.items() if name not in _WITHHELD}
    if isinstance(value, list):
        return [private(each) for each in value]
    return _PATH.sub("(local path)", value) if isinstance(value, str) else value


@contextmanager
def _opened(folder: Path, **arguments: Any) -> Iterator[Any]:
    # The sender of a killed command may still be finishing this folder's run.
    with FileLock(folder / ".wandb-lock"):
        with _one_at_a_time:
            report = _init(folder, arguments)
        with report:
            yield report


def _init(folder: Path, arguments: dict[str, Any]) -> Any:
    import wandb

    settings = wandb.Settings(
        silent=True, finish_timeout=_UPLOAD_SECONDS, finish_timeout_raises=True, **_PRIVATE
    )
    mode = wandb.setup(settings).settings.mode
    arguments = arguments | {"dir": folder, "reinit": "create_new", "settings": settings}
    if mode == "online" and not _unreachable.is_set():
        try:
            if wandb.login(prompt=False, verify=True):
                return wandb.init(**arguments, resume="allow")
        except wandb.Error as error:
            _unreachable.set()
            print(f"W&B cannot be used online, so runs are kept for `wandb sync`. {error}", flush=True)
    # An offline run cannot be resumed, so it is written again from the record.
    shutil.rmtree(folder / "wandb", ignore_errors=True)
    return wandb.init(**arguments, mode="disabled" if mode == "disabled" else "offline")


def _picture(run: "fedaudio.RunRecord", name: str) -> Any:
    import PIL.Image
    import wandb

    with _one_at_a_time:
        return wandb.Image(PIL.Image.open(io.BytesIO(run.picture(name))))


def _attempt(send: Callable[..., None], folder: Path, destination: dict[str, Any]) -> None:
    try:
        send(folder, destination)
    except Exception as error:
        print(f"W&B failed on {folder.name}, whose own record is not affected: {error}", flush=True)


if __name__ == "__main__":
    main()
