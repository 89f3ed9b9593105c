"""The lines at the bottom of the terminal, and what the keys do there."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from textwrap import dedent
from typing import Any

from platformdirs import user_state_path
from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, DynamicCompleter, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, has_focus
from prompt_toolkit.formatted_text import FormattedText, StyleAndTextTuples
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import (
    BufferControl,
    ConditionalContainer,
    FormattedTextControl,
    HSplit,
    Layout,
    VSplit,
    Window,
)
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.processors import BeforeInput, HighlightMatchingBracketProcessor
from prompt_toolkit.lexers import PygmentsLexer
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar
from pygments.lexers.python import PythonLexer

from .bar import bar
from .console import ends_in_block, is_whole

# The terminal's own colours, which suit its background, be that dark or light.
STYLE = Style.from_dict(
    {
        "prompt": "ansigreen bold",
        "question": "ansiyellow bold",
        "pygments.keyword": "ansimagenta nobold",
        "pygments.operator.word": "ansimagenta nobold",
        "pygments.name.builtin": "ansicyan",
        "pygments.name.function": "ansiblue bold",
        "pygments.literal.string": "ansigreen",
        "pygments.literal.number": "ansiyellow",
        "pygments.comment": "ansibrightblack italic",
        "pygments.operator": "ansidefault",
        "bar": "bg:#303030 #a8a8a8",
        "bar.value": "#ffffff",
        "bar.good": "#87d787",
        "bar.active": "#ffd75f bold",
        "bar.bad": "bg:#af0000 #ffffff bold",
        "bar.rule": "#585858",
        "completion-menu": "bg:#444444 #ffffff",
        "completion-menu.completion.current": "bg:#005f87 #ffffff noreverse",
        "completion-menu.meta.completion": "bg:#3a3a3a #b2b2b2",
        "completion-menu.meta.completion.current": "bg:#005f87 #ffffff",
    }
)


@dataclass
class Question:
    text: str
    over: threading.Event
    answer: str | None = None


class Prompt:
    """Used only from prompt-toolkit's thread, but for the plain attributes that it shows."""

    def __init__(
        self,
        enter: Callable[[str], None],
        interrupt: Callable[[], None],
        pause: Callable[[], object],
        leave: Callable[[], None],
    ) -> None:
        self.board: dict[str, Any] = {}
        self.busy_since: float | None = None
        self.unfinished: StyleAndTextTuples = []
        self.names: Completer | None = None
        self._enter, self._interrupt, self._pause, self._leave = enter, interrupt, pause, leave
        self._question: Question | None = None
        self._indenting = True
        self._lexer = PygmentsLexer(PythonLexer)
        self._line = Buffer(
            completer=ThreadedCompleter(DynamicCompleter(lambda: self.names)),
            history=_history(),
            enable_history_search=True,
        )
        self._answer = Buffer(multiline=False)
        search = SearchToolbar()
        line = BufferControl(
            self._line,
            [HighlightMatchingBracketProcessor()],
            lexer=self._lexer,
            search_buffer_control=search.control,
            preview_search=True,
        )
        answer = BufferControl(self._answer, [BeforeInput(self._asking, "class:question")])
        fitted: dict[str, Any] = {"dont_extend_height": True, "wrap_lines": True}
        rows = [
            ConditionalContainer(
                Window(FormattedTextControl(lambda: self.unfinished), **fitted),
                Condition(lambda: bool(self.unfinished)),
            ),
            ConditionalContainer(Window(answer, **fitted), Condition(lambda: bool(self._question))),
            ConditionalContainer(
                Window(line, get_line_prefix=self._prefix, **fitted), ~has_focus(self._answer)
            ),
            search,
            ConditionalContainer(
                VSplit([Window(width=self._menu_margin), CompletionsMenu(8, 1), Window(height=1)]),
                has_completions,
            ),
            Window(FormattedTextControl(self._bar), style="class:bar", dont_extend_height=True),
            Window(),
        ]
        self.layout = Layout(HSplit(rows), self._line)
        self.keys = self._keys()

    def echo(self, source: str) -> FormattedText:
        """A cell as it stays on the screen."""
        styled, text = self._lexer.lex_document(Document(source)), FormattedText()
        for row in range(source.count("\n") + 1):
            text += [("class:prompt", "... " if row else ">>> "), *styled(row), ("", "\n")]
        return text

    def put(self, question: Question) -> None:
        """A command that is half typed keeps the keys, or its rest would be taken as the answer."""
        self._question = question
        self._answer.reset()
        self._refocus()
        app = get_app()
        app.output.bell()
        app.invalidate()

    def withdraw(self) -> None:
        if self._question:
            self._question.over.set()
        self._question = None
        self._refocus()

    def clear(self) -> None:
        self._line.reset()
        self._indenting = True
        self._refocus()

    def _refocus(self) -> None:
        self.layout.focus(self._answer if self._question and not self._line.text else self._line)

    def _asking(self) -> str:
        return f"{self._question.text.rstrip()} " if self._question else ""

    def _prefix(self, row: int, wrapped: int) -> StyleAndTextTuples:
        hidden = wrapped or self.busy_since
        return [("class:prompt", "    " if hidden else "... " if row else ">>> ")]

    def _menu_margin(self) -> int:
        """Puts the menu under the word, as far as that leaves it room."""
        state, columns = self._line.complete_state, get_app().output.get_size().columns
        start = state.completions[0].start_position if state and state.completions else 0
        column = state.original_document.cursor_position_col + start + 3 if state else 0
        return max(min(column % columns, columns - 50), 0)

    def _bar(self) -> StyleAndTextTuples:
        busy = time.monotonic() - self.busy_since if self.busy_since else 0
        return bar(self.board, busy, get_app().output.get_size().columns)

    def _submit(self) -> None:
        source = dedent(self._line.text).strip("\n").rstrip()
        if source.startswith(">>> "):  # copied from a screen, with what was printed there
            source = "\n".join(re.findall(r"^(?:>>>|\.\.\.) (.*)", source, re.M))
        self._line.text = source
        with suppress(OSError):  # a history that cannot be kept is no reason to stop
            self._line.append_to_history()
        self._enter(source)
        self.clear()

    def _keys(self) -> KeyBindings:
        keys, line = KeyBindings(), self._line
        typing, answering = has_focus(line), has_focus(self._answer)

        @keys.add("enter", filter=typing)
        def _(event: KeyPressEvent) -> None:
            if line.complete_state and line.complete_state.current_completion:
                line.complete_state = None
                return
            text, row = dedent(line.text), line.document.current_line_before_cursor
            if "\n" in line.document.text_after_cursor.rstrip():
                done = False
            else:
                line.cursor_position = len(line.text)
                done = is_whole(text) and not (ends_in_block(text) and row.strip() and "\n" in text)
            if done:
                self._submit()
            else:
                line.newline(copy_margin=self._indenting)
                line.insert_text("    " * (self._indenting and row.rstrip().endswith(":")))

        @keys.add(" ", filter=typing)
        def _(event: KeyPressEvent) -> None:
            # Whoever types their own margin, or pastes it key by key, must not get it twice.
            margin = line.document.current_line_before_cursor
            if self._indenting and margin.isspace() and line.document.is_cursor_at_the_end:
                line.delete_before_cursor(len(margin))
            self._indenting &= bool(margin.strip())
            line.insert_text(" ")

        @keys.add("escape", "enter", filter=typing)
        def _(event: KeyPressEvent) -> None:
            self._submit()

        @keys.add("tab", filter=typing & ~has_completions)
        def _(event: KeyPressEvent) -> None:
            if line.document.current_line_before_cursor.strip() or not line.text:
                line.start_completion(insert_common_part=True)
            else:
                line.insert_text("    ")

        @keys.add("backspace", filter=typing)
        def _(event: KeyPressEvent) -> None:
            margin = line.document.current_line_before_cursor
            line.delete_before_cursor((len(margin) - 1) % 4 + 1 if margin.isspace() else 1)

        @keys.add("enter", filter=answering)
        def _(event: KeyPressEvent) -> None:
            if self._question:
                self._question.answer = self._answer.text
            self.withdraw()

        @keys.add("c-c", filter=typing | answering)
        def _(event: KeyPressEvent) -> None:
            if self.busy_since:
                self._interrupt()
            elif answering():
                self.withdraw()
            self.clear()

        @keys.add("c-d", filter=Condition(lambda: not get_app().current_buffer.text))
        def _(event: KeyPressEvent) -> None:
            self.withdraw() if answering() else self._leave()

        @keys.add("c-z")
        def _(event: KeyPressEvent) -> None:
            self._pause()

        return keys


def _history() -> History:
    try:
        file = user_state_path("stretto", ensure_exists=True) / "shell-history"
        file.touch(0o600)
    except OSError:
        return InMemoryHistory()
    return FileHistory(file)
