"""What is installed: the package, the manual pages, completion and the documented commands."""

import pathlib
import re
import shlex
import shutil

import pytest
from support import (
    BUILD,
    IS_SANITIZED,
    ROOT,
    Profile,
    Session,
    build,
    run,
    sonde,
    sonde_path,
    tool,
)

COMMANDS = "record report annotate view diff stat top events info export merge doctor".split()
plain_build_only = pytest.mark.skipif(IS_SANITIZED, reason="a sanitized build is not packaged")


@plain_build_only
def test_the_package_depends_on_what_it_links_and_profiles(engine, folder):
    tool("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (package,) = folder.glob("sonde_*.deb")
    depends = set(
        re.findall(r"(?:^|, )(\S+?)(?= |,|$)", tool("dpkg-deb", "-f", package, "Depends"))
    )
    tool("dpkg-deb", "-x", package, "root")
    needed = re.findall(r"NEEDED.*\[(.*)\]", tool("readelf", "-d", "root/usr/bin/sonde"))
    owners = tool("dpkg-query", "-S", *(f"*-linux-gnu/{library}" for library in needed))
    assert depends == set(re.findall(r"^[^:]+(?=:.*(?<!debug)/lib[^/]*$)", owners, re.MULTILINE))
    run("root/usr/bin/sonde", "record", "--engine", engine, "-o", "out.sonde", build("loops.c"))
    Profile("out.sonde").assert_rooted("main", "nest", "stir")
    assert "L2_LD" in run("root/usr/bin/sonde", "events", "--pmu", "p6").stdout


@plain_build_only
def test_a_plain_configuration_needs_no_test_library_and_leaves_out_what_is_broken(folder):
    wrapper = folder / "mpicc"  # as Open MPI's, when its headers are not installed
    wrapper.write_text(
        "#!/bin/sh\ncase $1 in\n"
        "-showme:compile) echo -I/no/such/include ;;\n"
        "-showme:link) echo -lm ;;\n"
        "*) exit 1 ;;\nesac\n"
    )
    wrapper.chmod(0o755)
    broken = [f"-DMPI_C_COMPILER={wrapper}", "-Dhelp2man=/bin/false"]
    said = tool("cmake", "-S", ROOT, "-B", "build", *broken)
    assert "sonde-merge-mpi is left out" in said and "manual pages are left out" in said
    assert "cmocka_library" not in pathlib.Path("build/CMakeCache.txt").read_text()


def test_the_version_is_the_changelogs():
    version = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert sonde("--version").stdout == sonde("record", "--version").stdout == f"Sonde {version}\n"


@plain_build_only
@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_the_manual_page_has_every_option(command):
    text = sonde(command, "--help").stdout
    assert re.search(rf"^Examples:\n(  .*\n)*?  .*sonde {command}\b", text, re.MULTILINE)
    page = run("man", "--warnings", "-M", Session.installed("share/man"), "sonde", command)
    assert page.stderr == ""
    assert text.splitlines()[-1].strip() in map(str.strip, page.stdout.splitlines())
    for option in re.findall(r"^  (?:-., |    )(--[a-z-]+)", text, re.MULTILINE):
        assert option in page.stdout
    assert command in tool("man", "-M", Session.installed("share/man"), "sonde")


@plain_build_only
@pytest.mark.parametrize("program", ["hpcrun-flat", "sonde-merge-mpi"])
def test_the_other_programs_have_a_version_and_a_manual_page(program):
    path = Session.installed("bin") / program
    assert run(path, "--version").stdout == sonde("--version").stdout
    page = run("man", "--warnings", "-M", Session.installed("share/man"), program)
    assert page.stderr == "" and run(path, "--help").stdout.splitlines()[-1].strip() in page.stdout


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion(terminal, shell):
    share = Session.installed("share")
    setup = {
        "bash": f"XDG_DATA_DIRS={share}; . /usr/share/bash-completion/bash_completion",
        "zsh": f"fpath+={share}/zsh/site-functions; autoload compinit; compinit -uD",
    }
    pathlib.Path("unusual.sonde").touch()
    tool(shell, "--version")
    terminal.type(
        f"PATH={sonde_path().parent}:$PATH {shell} {'-f' if shell == 'zsh' else '--norc'}", "Enter"
    )
    terminal.type(f"{setup[shell]}; PS1='ready> '; clear", "Enter")
    for typed, completed in [
        ("ann", "annotate"),
        ("report --no-inl", "report --no-inline"),
        ("report --view hot", "report --view hot-path"),
        ("export --format=fire", "export --format=firefox"),
        ("record -e minor", "record -e minor-faults"),
        ("record -- sha256s", "record -- sha256sum"),
        ("view unu", "view unusual.sonde"),
    ]:
        terminal.wait_for(r"ready>\s*\Z")
        terminal.type(f"sonde {typed}", "Tab")
        terminal.wait_for(f"ready> sonde {completed}")
        terminal.type("C-u")


def documented_commands():
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    # test_manual.py runs the walk-through.
    texts = [page.read_text() for page in pages if page.name != "tutorial.md"]
    texts += [sonde(*command, "--help").stdout for command in ([], *zip(COMMANDS))]
    lines = re.findall(
        r"^ +(?:\$ )?((?:sonde|hpcrun-flat) \S.*?)(?:  .*)?$", "\n".join(texts), re.MULTILINE
    )
    return list(dict.fromkeys(lines))


# What these need is tested elsewhere: other processes, a terminal, or hardware counters.
NEEDS_MORE = re.compile(r" -p | -a\b| top |cycles|cache-misses|topdown|ipc\b|--pmu skl|perf\.data")


# The walk-throughs' programs and functions, and what stands in for them.
STAND_INS = {
    r"(\./loader|\./orders|\./words|(sqlite3|python3|mpirun -n 2 lmp) .*)$": "./app",
    r"\b(solve|FUNCTION|malloc|Report\.add|customer_total)\b": "nest",
    r"\bslab$": "first.sonde",
    r"words\.db": "app",
    r"--time \S+ (?=.*orders)": "--time 0:9 ",
    r"(?<=wait )before.sonde after.sonde|(?<=10 )old new$": "all-1.sonde all-2.sonde",
}
NEEDS_ALL_METRICS = re.compile(r"-bytes|io-file|caused-wait")


def test_every_documented_command_runs():
    for name in ("app", "server", "old", "new"):
        pathlib.Path(name).write_text(f"#!/bin/sh\nexec {build('loops.c')} 20000\n")
        pathlib.Path(name).chmod(0o755)
    pathlib.Path("Makefile").write_text("all:\n\t./app\n")
    for name in ("one", "two", "first.sonde", "second.sonde", "before", "after"):
        sonde("record", "-q", "-o", name, *([] if "." in name else ["--repeat", "2"]), "./app")
    for name in ("all-1.sonde", "all-2.sonde"):
        sonde("record", "-q", "-o", name, "--wall", "--memory", "--io", "./app")
    commands = [line for line in documented_commands() if not NEEDS_MORE.search(line)]
    assert len(commands) > 30
    for line in sorted(commands, key=lambda line: not line.startswith("sonde record")):
        shutil.copy(
            "all-1.sonde" if NEEDS_ALL_METRICS.search(line) else "first.sonde", "newest.sonde"
        )
        pathlib.Path("newest.sonde").chmod(0o644)
        for pattern, stand_in in STAND_INS.items():
            line = re.sub(pattern, stand_in, line)
        words = shlex.split(line)
        result = run(sonde_path().with_name(words[0]), *words[1:], status=None)
        assert result.returncode in ((0, 3, 4) if "--fail-above" in words else (0,)), (
            line,
            result.stderr,
        )
