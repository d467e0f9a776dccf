"""The layers are checked by import-linter. This checks that no modules within a layer import each other in a circle."""

import grimp
import networkx as nx


def test_no_import_is_circular():
    imports = grimp.build_graph("rewrite", cache_dir=None)
    graph = nx.DiGraph({module: imports.find_modules_directly_imported_by(module) for module in imports.modules})
    assert [sorted(circle) for circle in nx.strongly_connected_components(graph) if len(circle) > 1] == []
