"""The scripts that set up completion, and the answers that they read.

Click's own scripts lose commas in Fish and `--option=` in Zsh, and quote nothing in Bash.
A script passes the line up to the cursor, and reads back either `files`, or `words` and then one word a line.
"""

import re
import shlex
from contextlib import suppress

import click
from click.shell_completion import ShellComplete

from tensorcli import options

_SCRIPTS = {
    "bash": """\
_tensorcli() {
    local -a reply
    mapfile -t reply < <(_TENSORCLI_COMPLETE=bash_complete tensorcli "${COMP_LINE:0:COMP_POINT}" "$2")
    [[ ${reply[0]-} == files ]] && compopt -o default
    COMPREPLY=("${reply[@]:1}")
}
complete -o nosort -F _tensorcli tensorcli
""",
    "zsh": """\
_tensorcli() {
    local -a reply
    reply=("${(@f)$(_TENSORCLI_COMPLETE=zsh_complete tensorcli "${words[1,CURRENT]}")}")
    if [[ $reply[1] == files ]]; then
        compset -P 1 '--*='
        _files
    else
        shift reply
        compset -P '*[:=,]'
        _describe -V value reply
    fi
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i }
compdef _tensorcli tensorcli
""",
    "fish": """\
function _tensorcli
    set -l reply (_TENSORCLI_COMPLETE=fish_complete tensorcli (commandline -cp | string collect))
    if test "$reply[1]" = files
        complete --do-complete "_tensorcli_any_file "(commandline -ct)
    else
        string join -- \\n $reply[2..]
    end
end
complete --command tensorcli --no-files --keep-order --arguments '(_tensorcli)'
""",
}
# What Bash would act on, by the quote that is open.
_SPECIAL = {"": r"[^\w+./:,@=-]", "'": "'", '"': r'["$`\\!]'}
_CURSOR = "\0"


def answer(program: click.Command, instruction: str, line: str = "", replaced: str = "") -> str:
    """`replaced` is the end of `line` that Bash will replace: what follows a space, colon, `=` or open quote."""
    shell, _, action = instruction.partition("_")
    shell = options.choice(shell, _SCRIPTS, "shell")
    if action != "complete":
        return _SCRIPTS[shell]
    words, typed, quote = _split(line.replace("\\\n", ""))
    items = ShellComplete(program, {}, "tensorcli", "").get_completions(words[1:], typed)
    if any(item.type == "file" for item in items):
        return "files\n"
    # Click completes only the value in `--option=value`.
    flag = "".join(re.findall(r"^-[^=]*=", typed))
    # Where words differ at an escaped letter, Bash has already inserted the backslash that they share.
    if not quote and (len(replaced) - len(replaced.rstrip("\\"))) % 2:
        replaced = replaced[:-1]
    # Bash takes a quote at the start of a reply for the one that is already open.
    replaced = replaced or quote
    lines = ["words"]
    for item in items:
        word = flag + item.value
        if shell == "bash":
            rest = re.sub(_SPECIAL[quote], rf"{quote}\\\g<0>{quote}", word[len(typed) :])
            lines.append(replaced + rest + quote)
        elif shell == "zsh":
            last = word[max(map(typed.rfind, ":=,")) + 1 :]
            lines.append(re.sub(r"[:\\]", r"\\\g<0>", last) + (f":{item.help}" if item.help else ""))
        else:
            lines.append(f"{word}\t{item.help or ''}")
    return "\n".join(lines) + "\n"


def _split(line: str) -> tuple[list[str], str, str]:
    """The finished words, the one at the cursor, and the quote that is still open."""
    for quote in _SPECIAL:
        with suppress(ValueError):
            *words, typed = shlex.split(line + _CURSOR + quote)
            return words, typed.removesuffix(_CURSOR), quote
    return [], "", ""
