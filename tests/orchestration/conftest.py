import pytest

from archivesift.runs import inbox


@pytest.fixture
def put(workspace, monkeypatch):
    """Write a file into the inbox, where a refresh takes it without waiting."""
    monkeypatch.setattr(inbox, "DEBOUNCE_SECONDS", 0)

    def write(name, content):
        path = workspace.inbox / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
