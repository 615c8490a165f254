"""The commands as whole processes."""

import json
import os
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil
import pytest

from hubspark.resources import shipped

OUT = "hf://buckets/me/work/out"
BIN = Path(sys.executable).parent
HUBSPARK = [sys.executable, "-m", "hubspark"]


@pytest.fixture
def run(hub, tmp_path):
    def run(*command, **variables):
        environment = (
            hub.environment | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | variables
        )
        return subprocess.run(
            command, env=environment, cwd=tmp_path, text=True, capture_output=True
        )

    return run


@pytest.mark.parametrize(("argument", "word"), [("--help", "plan"), ("list", "filter ")])
def test_help_and_list_import_nothing_heavy(run, argument, word):
    done = run(sys.executable, "-X", "importtime", "-m", "hubspark", argument)

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and word in done.stdout
    assert not imported & {"pyspark", "pyarrow", "huggingface_hub", "numpy"}


def test_a_wrong_flag_is_reported_before_spark_starts(run):
    done = run(
        *HUBSPARK, "run", "filter", "--input", "a/b", "--were", "x", "--json", JAVA_HOME="/absent"
    )

    assert done.returncode == 2 and "--were" in done.stderr
    assert json.loads(done.stdout) == {
        "status": "failed",
        "exit_code": 2,
        "error": done.stderr[7:-1],
    }


def test_a_missing_token_is_an_input_error(hub, run):
    hub.add_dataset("me/gated", [{"n": 1}], gated=True)

    done = run(*HUBSPARK, "run", "filter", "--input", "me/gated", HF_TOKEN="")

    assert done.returncode == 3 and "gated" in done.stderr and done.stderr.count("\n") == 1


WITH_A_DEPENDENCY = """\
# /// script
# dependencies = ["shouting @ {wheel}"]
# ///
import psutil
import shouting
from pyspark.sql import SparkSession, functions as F
import hubspark

@hubspark.job
def loud(docs, spark: SparkSession):
    print("a word from the job")
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = [c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"]
    hubspark.summarize(listening=listening, setting=spark.conf.get("spark.mine"))
    return docs.select(F.udf(lambda text: shouting.shout(text))("text").alias("text"))
"""


def test_a_job_file_with_a_dependency_and_no_main_block(hub, run, tmp_path):
    hub.add_dataset("me/docs", [{"text": "hello"}])
    wheel = tmp_path / "shouting-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("shouting.py", "shout = lambda text: text.upper()")
        archive.writestr(
            "shouting-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: shouting\nVersion: 1"
        )
        archive.writestr("shouting-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("shouting-1.dist-info/RECORD", "")
    (tmp_path / "loud.py").write_text(WITH_A_DEPENDENCY.format(wheel=wheel.as_uri()))

    flags = ["--input=me/docs", f"--output={OUT}", "--conf=spark.mine=yes", "--json"]
    # Spark's scratch folders go here too, and must be gone afterwards.
    done = run(*HUBSPARK, "run", "loud.py", *flags, SPARK_LOCAL_DIRS=str(tmp_path))

    summary = json.loads(done.stdout)
    assert (done.returncode, summary["rows_out"], summary["setting"]) == (0, 1, "yes")
    assert {address.removeprefix("::ffff:") for address in summary["listening"]} == {"127.0.0.1"}
    assert hub.read(OUT).to_pylist() == [{"text": "HELLO"}]
    assert "a word from the job" in done.stderr and "WARN" not in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {wheel.name, "loud.py"}


SUBMITTED = """\
import functools
from pyspark.sql import functions as F
import hubspark

@functools.cache
def offset():
    return 10

@hubspark.job
def where_am_i(docs):
    spark = docs.sparkSession
    zone = spark.conf.get("spark.sql.session.timeZone")
    hubspark.summarize(master=spark.sparkContext.master, zone=zone)
    return docs.select(F.udf(lambda n: n + offset(), "long")("n").alias("n"))
"""


def test_spark_submit_keeps_its_master_and_settings(hub, run, tmp_path):
    hub.add_dataset("me/n", [{"n": 1}])
    (tmp_path / "job.py").write_text(
        f'{SUBMITTED}\nif __name__ == "__main__":\n    where_am_i.main()\n'
    )
    spark = ["--master", "local[1]", "--conf", "spark.sql.session.timeZone=Asia/Tokyo"]
    quiet = ["--conf", "spark.ui.enabled=false", "--conf", "spark.driver.host=127.0.0.1"]

    done = run(
        "spark-submit", *spark, *quiet, "job.py", "--input=me/n", f"--output={OUT}", "--json"
    )

    summary = json.loads(done.stdout)
    assert (done.returncode, summary["master"], summary["zone"]) == (0, "local[1]", "Asia/Tokyo")
    assert hub.read(OUT).to_pylist() == [{"n": 11}]


def test_spark_submit_fails_loudly_without_a_main_block(run, tmp_path):
    (tmp_path / "job.py").write_text(SUBMITTED)

    done = run("spark-submit", "job.py", "--input=me/n")

    assert done.returncode == 2 and "where_am_i.main()" in done.stdout


def test_a_first_run_from_python_leaves_a_class_archive_and_no_draft(hub, run, tmp_path):
    hub.add_dataset("me/n", [{"n": 1}])
    classes = tmp_path / "cache" / "classes"
    classes.mkdir(parents=True)
    (classes / "draft-99999999-of-a-dead-driver").touch()

    program = f"import hubspark; hubspark.run('filter', input='me/n', output={OUT!r})"
    done = run(sys.executable, "-c", program, HUBSPARK_CACHE=str(classes.parent))

    assert (done.returncode, hub.read(OUT).to_pylist()) == (0, [{"n": 1}])
    assert [path.suffix for path in classes.iterdir()] == [".jsa"]


COUNTING_DAEMONS = """
import psutil, pyarrow as pa
from hubspark import job

def count(batches):
    list(batches)
    siblings = psutil.Process().parent().parent().children()
    daemons = [p for p in siblings if p.status() != "zombie" and "daemon" in p.cmdline()[-2]]
    yield pa.record_batch({"daemons": [len(daemons)]})

@job
def daemons(docs):
    return docs.selectExpr("n + 1 AS n").mapInArrow(count, "daemons long")
"""


def test_the_workers_that_were_woken_are_those_that_work(hub, run, tmp_path):
    hub.add_dataset("me/n", [{"n": 1}])
    (tmp_path / "daemons.py").write_text(COUNTING_DAEMONS)

    done = run(*HUBSPARK, "run", "daemons.py", "--input=me/n", f"--output={OUT}", "--json")

    assert json.loads(done.stdout)["notes"] == []  # the empty task is no action of the job's
    assert hub.read(OUT).to_pylist() == [{"daemons": 1}]


@pytest.mark.parametrize(
    ("flags", "variables"),
    [
        (["--conf=spark.driver.extraJavaOptions=-XX:+UseG1GC"], {}),
        (["--on=cluster", "--nodes=1"], {"JAVA_TOOL_OPTIONS": "-XX:+UseG1GC"}),
    ],
)
def test_another_garbage_collector_can_be_chosen(hub, run, flags, variables):
    hub.add_dataset("me/n", [{"n": 1}])

    done = run(*HUBSPARK, "run", "filter", "--input=me/n", f"--output={OUT}", *flags, **variables)

    assert done.returncode == 0, done.stderr
    assert hub.read(OUT).to_pylist() == [{"n": 1}]


def test_a_file_that_a_job_leaves_open_is_written_out(hub, run, tmp_path):
    hub.add_dataset("me/n", [{"n": 1}])
    (tmp_path / "logged.py").write_text(
        "from hubspark import job\nlog = open('log.txt', 'a')\n"
        "@job\ndef logged(docs):\n    log.write('called')\n    return docs\n"
    )

    done = run(*HUBSPARK, "run", "logged.py", "--input=me/n", f"--output={OUT}")

    assert (done.returncode, (tmp_path / "log.txt").read_text()) == (0, "called")


def test_no_built_in_job_hides_a_standard_module():
    assert not {path.stem for path in shipped("jobs").glob("*.py")} & sys.stdlib_module_names


def test_ctrl_c_leaves_no_process(hub, tmp_path):
    hub.add_dataset("me/n", [{"n": 1}])
    started = tmp_path / "started"
    (tmp_path / "slow.py").write_text(
        "import pathlib, time\nfrom pyspark.sql import functions as F\nfrom hubspark import job\n"
        f"def wait(n):\n    pathlib.Path({str(started)!r}).touch()\n    time.sleep(600)\n"
        "@job\ndef slow(docs):\n    return docs.select(F.udf(wait)('n').alias('n'))\n"
    )
    command = [*HUBSPARK, "run", "slow.py", "--input=me/n", f"--output={OUT}", "--json"]
    with psutil.Popen(command, env=hub.environment, cwd=tmp_path, stdout=subprocess.PIPE) as driver:
        while not started.exists():
            assert driver.poll() is None
            time.sleep(0.1)
        family = driver.children(recursive=True)
        driver.send_signal(signal.SIGINT)
        output, _ = driver.communicate(timeout=60)

    assert (driver.returncode, json.loads(output)["status"]) == (130, "interrupted")
    _, alive = psutil.wait_procs(family, timeout=5)
    assert family and all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
