"""The commands, their exit codes, and how a failure is shown."""

import io
import json
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from hubspark import console
from hubspark.cli.arguments import Parser
from hubspark.errors import HubsparkError, redact
from hubspark.job_files import built_in_jobs
from hubspark.launch.commands import add_commands

EXAMPLE = """\
example:
  hubspark run filter --input HuggingFaceFW/fineweb-edu --config sample-10BT \\
    --where "int_score >= 4" --columns id,text --output hf://buckets/me/work/good

`hubspark run JOB --help` lists a job's flags."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    signal.signal(signal.SIGTERM, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a preview holds any text, in any locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _dispatch(arguments)
    except KeyboardInterrupt as stop:
        code = 128 + (stop.args[0] if stop.args else signal.SIGINT)
        _report("Interrupted. The same command goes on from here.", code, arguments)
        os._exit(code)  # without waiting for transfers in other threads
    except BrokenPipeError:  # such as `hubspark list | head -1`
        os._exit(128 + signal.SIGPIPE)
    except Exception as error:
        known = isinstance(error, HubsparkError)
        code = error.exit_code if isinstance(error, HubsparkError) else HubsparkError.exit_code
        if "--verbose" in arguments:
            console.say(traceback.format_exc())
        _report(str(error) if known else f"{type(error).__name__}: {error}", code, arguments)
    sys.exit(code)


def _dispatch(arguments: list[str]) -> int:
    if arguments[:1] in (["run"], ["plan"]):
        from hubspark.cli.running import run_or_plan

        return run_or_plan(arguments[0], arguments[1:])
    parser = Parser(
        "hubspark", description="PySpark jobs on Hugging Face datasets.", epilog=EXAMPLE
    )
    parser.add_argument("--version", action="store_true", help="show the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    commands.add_parser("run", help="run a job: a built-in name, a .py file or a .toml run file")
    commands.add_parser("plan", help="show what a run would fetch and do, and run nothing")
    commands.add_parser("list", help="show the built-in jobs").set_defaults(handler=_list)
    new = commands.add_parser("new", help="write a job and its test")
    new.add_argument("name")
    new.set_defaults(handler=_new)
    add_commands(commands)
    flags = parser.parse_args(arguments)
    if flags.version:
        from importlib.metadata import version

        print(f"hubspark {version('hubspark')}")
    elif "handler" in flags:
        return int(flags.handler(flags))
    else:
        parser.print_help()
    return 0


def _list(flags: Any) -> int:
    jobs = built_in_jobs()
    for name, file in jobs.items():
        print(f"{name:{max(map(len, jobs))}}  {file.purpose}")
    return 0


def _new(flags: Any) -> int:
    from hubspark.cli.scaffold import scaffold

    print(scaffold(flags.name))
    return 0


def _interrupt(number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def _report(message: str, code: int, arguments: Sequence[str]) -> None:
    status = "interrupted" if code > 128 else "failed"
    console.say(message if code > 128 else f"Error: {message}")
    if "--json" in arguments:
        print(
            json.dumps({"status": status, "exit_code": code, "error": redact(message)}), flush=True
        )
