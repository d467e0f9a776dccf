"""`rewrite lsp` runs in its own process, and pygls's client talks to it as an editor would."""

import asyncio
import sys

import pytest
from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient
from support import write_rules

PATIENCE = 60  # seconds


class Editor:
    """In the texts that it is given, `$` marks the cursor."""

    def __init__(self, folder):
        self.folder, self.uri = folder, (folder / "my file.rules").as_uri()
        self._loop, self._published = asyncio.new_event_loop(), asyncio.Queue()
        self._client = client = LanguageClient("tests", "1")
        client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: self._published.put_nowait(params))
        self._wait(lambda: client.start_io(sys.executable, "-m", "rewrite", "lsp"))
        self._wait(lambda: client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities())))
        opened = lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(self.uri, "rules", 0, ""))
        self._diagnostics_after(lambda: client.text_document_did_open(opened))

    def type(self, text):
        before = text.partition("$")[0].split("\n")
        self._cursor = lsp.Position(len(before) - 1, len(before[-1].encode("utf-16-le")) // 2)
        change = lsp.TextDocumentContentChangeWholeDocument(text.replace("$", ""))
        params = lsp.DidChangeTextDocumentParams(lsp.VersionedTextDocumentIdentifier(1, self.uri), [change])
        return self._diagnostics_after(lambda: self._client.text_document_did_change(params))

    def completions(self, text):
        items = self._ask(text, self._client.text_document_completion_async, lsp.CompletionParams)
        return {item.label: item for item in sorted(items, key=lambda item: item.sort_text)}

    def hover(self, text):
        answer = self._ask(text, self._client.text_document_hover_async, lsp.HoverParams)
        return answer and answer.contents.value

    def definition(self, text):
        place = self._ask(text, self._client.text_document_definition_async, lsp.DefinitionParams)
        return place and (place.uri, place.range.start.line, place.range.start.character)

    def quit(self):
        async def leave():
            await self._client.shutdown_async(None)
            self._client.exit(None)
            await self._client.stop()

        self._wait(leave)
        self._loop.close()

    def _ask(self, text, request, params):
        self.type(text)
        return self._wait(lambda: request(params(lsp.TextDocumentIdentifier(self.uri), self._cursor)))

    def _diagnostics_after(self, notify):
        return list(self._wait(lambda: notify() or self._published.get()).diagnostics)

    def _wait(self, start):
        async def run():
            return await asyncio.wait_for(start(), PATIENCE)

        return self._loop.run_until_complete(run())


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    editor = Editor(tmp_path_factory.mktemp("project"))
    yield editor
    editor.quit()


def test_diagnostics_follow_the_typing(editor):
    error, warning = editor.type("# \u00e9\r\nPad(x, _, mode='\U0001f600') => Rleu(x)\r\nElu(x, alpha=a) => x\r\n")
    assert (error.severity, warning.severity) == (lsp.DiagnosticSeverity.Error, lsp.DiagnosticSeverity.Warning)
    assert "did you mean Relu?" in error.message
    assert error.range == lsp.Range(lsp.Position(1, 24), lsp.Position(1, 28))
    assert "the file ends" in editor.type("Relu(x) =>")[0].message
    assert editor.type("\ufeffRelu(x) => Max(x, 0)") == []


def test_a_mistake_in_a_used_file_is_shown(editor):
    write_rules(editor.folder, "\nRleu(x) => x", "bad.rules")
    assert "bad.rules:2:1: unknown" in editor.type('use "bad.rules"')[0].message


def test_operators_are_completed_in_the_dialect_of_their_side(editor):
    assert {"Relu", "com.microsoft.QuickGelu", "rank", "rule"} <= editor.completions("Re$").keys()
    left, right = (editor.completions(f"dialect tf to onnx\nrule r:\n    {text}") for text in ("B$", "Relu(x) => G$"))
    assert ("BiasAdd" in left, "Gemm" in left, "BiasAdd" in right, "Gemm" in right) == (True, False, False, True)


def test_a_completion_replaces_the_domain_too(editor):
    edit = editor.completions("Relu(x) => com.micro$")["com.microsoft.QuickGelu"].text_edit
    assert (edit.range.start.character, edit.range.end.character) == (11, 20)


def test_attributes_are_completed_first(editor):
    offered = editor.completions('rule r:\n    Gemm(Relu(a), # Conv(\n         Pad(b, [0], mode=")"), tr$')
    assert list(offered)[:4] == ["alpha", "beta", "transA", "transB"]
    assert offered["transB"].text_edit.new_text == "transB="


def test_other_completions(editor):
    assert list(editor.completions("dialect $")) == ["caffe", "caffe2", "onnx", "tf"]
    assert "optimize" in editor.completions("use o$")
    assert "shared" in editor.completions("rule r [s$")
    assert editor.completions("# Re$") == {}
    editor.type("pattern Square(v) = Mul(v, v)")
    assert "Square" in editor.completions("pattern Square(v) = Mul(v, v)\nSqrt(Sq$")


def test_hover(editor):
    assert "Gemm(A, B, C?, alpha=1, beta=1, transA=0, transB=0)" in editor.hover("Ge$mm(a, b) => MatMul(a, b)")
    assert "Its default is `0.01`" in editor.hover("LeakyRelu(x, al$pha=_) => x")
    assert "How many axes" in editor.hover("Relu(x) if ra$nk(x) == 1 => x")
    assert "Times itself." in editor.hover("# Times itself.\npattern Square(v) = Mul(v, v)\nSq$uare(x) => Pow(x, 2)")
    assert editor.hover("Relu(x) =$> x") is None


def test_go_to_definition(editor):
    used = write_rules(editor.folder, "\ndefine Twice(x) = Add(x, x)", "pieces.rules").as_uri()
    assert editor.definition('use "pieces.rules"\nMul(x, 2) => Tw$ice(x)') == (used, 1, 7)
    assert editor.definition('use "pie$ces.rules"') == (used, 0, 0)
    assert editor.definition("op com.acme.Gate(x)\nRelu(x) => com.ac$me.Gate(x)") == (editor.uri, 0, 3)
    assert editor.definition("Abs(y) => y\nRelu(x)\nlet y = Max(x, 0)\n=> $y") == (editor.uri, 2, 4)
    assert editor.definition("Re$lu(x) => x") is None
