"""Release 0.1 stored no pools. The migration to format 2 reconstructs them."""

import json

import pytest

from archivesift.documents.labels.journal import Journal
from archivesift.review.collection.strata import read_pools
from archivesift.store.workspace import MARKER, Workspace

pytestmark = pytest.mark.slow


def test_the_migration_restores_the_pool_of_random_draws(ann, service, loaded_workspace):
    def list_pools():
        return [(pool.name, pool.changed.tolist()) for pool in read_pools(journal, "reports")]

    def migrate_after(*statements):
        with journal.open_transaction() as database:
            database.executescript(";".join(statements))
        (loaded_workspace.root / MARKER).write_text(json.dumps({"format_version": 1}))
        Workspace.open(loaded_workspace.root)
        return list_pools()

    journal = Journal(loaded_workspace)
    ann.decide(**ann.get_next_item("random"), verdict="out")
    service.synchronise()
    assert len(expected := list_pools()) == 1
    assert migrate_after("drop table pools") == expected
    assert migrate_after() == expected
    assert migrate_after("drop table pools", "delete from collections") == expected
    assert migrate_after("drop table pools", "update decisions set pool = 'of other PDFs'") == []
