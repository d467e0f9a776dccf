"""The language server: the assistant's answers, in the terms of the Language Server Protocol."""

from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from rewrite.authoring.assistant import Assistant, Term
from rewrite.language.syntax.tree import Syntax

_KINDS = {
    "operator": lsp.CompletionItemKind.Class,
    "attribute": lsp.CompletionItemKind.Property,
    "function": lsp.CompletionItemKind.Function,
    "keyword": lsp.CompletionItemKind.Keyword,
}

Place = lsp.CompletionParams | lsp.HoverParams | lsp.DefinitionParams


class RuleServer(LanguageServer):
    """A language server for rule files, with one Assistant for each open file."""

    def __init__(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        super().__init__("rewrite", version("nn-rewrite"), lsp.TextDocumentSyncKind.Full)
        self._functions = functions
        self._buffers: dict[Path, str] = {}
        self._assistants: dict[str, Assistant] = {}  # by URI
        self._on(lsp.TEXT_DOCUMENT_DID_OPEN, self._changed)
        self._on(lsp.TEXT_DOCUMENT_DID_CHANGE, self._changed)
        self._on(lsp.TEXT_DOCUMENT_DID_SAVE, self._saved)
        self._on(lsp.TEXT_DOCUMENT_DID_CLOSE, self._closed)
        self._on(lsp.TEXT_DOCUMENT_COMPLETION, self._complete, lsp.CompletionOptions(trigger_characters=["."]))
        self._on(lsp.TEXT_DOCUMENT_HOVER, self._hover)
        self._on(lsp.TEXT_DOCUMENT_DEFINITION, self._definition)

    def _on(self, method: str, handler: Callable[[Any], Any], options: Any = None) -> None:
        self.feature(method, options)(lambda params: handler(params))  # pygls sets attributes on what it is given

    def _changed(self, params: lsp.DidOpenTextDocumentParams | lsp.DidChangeTextDocumentParams) -> None:
        uri = params.text_document.uri
        path = Path(to_fs_path(uri) or uri)
        text = self.workspace.get_text_document(uri).source
        self._buffers[path] = text.replace("\r\n", "\n").replace("\ufeff", " ")
        if uri not in self._assistants:
            self._assistants[uri] = Assistant(path, self._buffers, self._functions)
        self._diagnose(uri)

    def _saved(self, params: lsp.DidSaveTextDocumentParams) -> None:
        for uri in self._assistants:  # any of them may use the saved file
            self._diagnose(uri)

    def _closed(self, params: lsp.DidCloseTextDocumentParams) -> None:
        if assistant := self._assistants.pop(params.text_document.uri, None):
            del self._buffers[assistant.path]
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(params.text_document.uri, []))

    def _diagnose(self, uri: str) -> None:
        severities = {True: lsp.DiagnosticSeverity.Error, False: lsp.DiagnosticSeverity.Warning}
        diagnostics = [
            lsp.Diagnostic(self._range(at), message, severity=severities[is_error], source="rewrite")
            for at, message, is_error in self._assistants[uri].findings()
        ]
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, diagnostics))

    def _complete(self, params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
        assistant, offset = self._locate(params)
        start = assistant.word_start(offset)  # an editor's own idea of a word would stop at a domain's dots
        typed = self._range(Syntax(assistant.source, start, offset))
        return [
            lsp.CompletionItem(
                term.word,
                kind=_KINDS[term.kind],
                detail=term.signature or None,
                documentation=lsp.MarkupContent(lsp.MarkupKind.Markdown, term.meaning) if term.meaning else None,
                sort_text=f"0{term.word}" if term.kind == "attribute" else f"1{term.word}",
                text_edit=lsp.TextEdit(typed, f"{term.word}=" if term.kind == "attribute" else term.word),
            )
            for term in assistant.completions(offset)
        ]

    def _hover(self, params: lsp.HoverParams) -> lsp.Hover | None:
        term = self._term(params)
        if term is None or not term.signature:
            return None
        return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, f"```rules\n{term.signature}\n```\n{term.meaning}"))

    def _definition(self, params: lsp.DefinitionParams) -> lsp.Location | None:
        term = self._term(params)
        if term is None or term.origin is None:
            return None
        path = Path(term.origin.source.path)
        uri = next((uri for uri, assistant in self._assistants.items() if assistant.path == path), None)
        return lsp.Location(uri or path.resolve().as_uri(), self._range(term.origin))

    def _term(self, params: Place) -> Term | None:
        assistant, offset = self._locate(params)
        return assistant.term_at(offset)

    def _locate(self, params: Place) -> tuple[Assistant, int]:
        assistant = self._assistants[params.text_document.uri]
        lines = [f"{line}\n" for line in assistant.source.lines]
        position = self.workspace.position_codec.position_from_client_units(lines, params.position)
        offset = sum(map(len, lines[: position.line])) + position.character
        return assistant, min(offset, len(assistant.source.text))

    def _range(self, at: Syntax) -> lsp.Range:
        def position(offset: int) -> lsp.Position:
            line, column = at.source.position(offset)
            before = at.source.lines[line - 1][: column - 1]
            return lsp.Position(line - 1, self.workspace.position_codec.client_num_units(before))

        return lsp.Range(position(at.start), position(at.end))
