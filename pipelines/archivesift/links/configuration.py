"""Builds the aggregator's configuration and archive selector from `LookupOptions`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from archivesift.aggregator.lookup.archive_selection import ArchiveSelector
from archivesift.aggregator.lookup.batch_workers import read_server_settings
from archivesift.aggregator.settings import AggregatorConfig, warn_if_anonymous
from archivesift.errors import InputError
from archivesift.links.options import LookupOptions
from archivesift.messages import Operation, OptionName, RunOperation, UnsetOption
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace


def load_config(workspace: Workspace, options: LookupOptions) -> AggregatorConfig:
    """Apply `options` to the server's settings. A budget needs the router, even if the server uses none."""
    settings = options.override_settings(read_server_settings(workspace))
    if options.output:
        settings = replace(settings, rounds=2)  # A batch always has time for a second round.
    if options.budget is not None:
        settings = replace(settings, ask_everyone=False)
        if Registry(workspace).get_current_version(settings.name) is None:
            raise InputError(
                t"{OptionName('budget')} needs a router, and the workspace has none named {settings.name!r}. "
                t"To train one, {RunOperation(Operation.TRAIN_ROUTER)}. "
                t"To ask every archive, {UnsetOption('budget')}."
            )
    config = AggregatorConfig.load(workspace, Path(options.archives), settings)
    warn_if_anonymous(settings)
    return config


def create_selector(
    workspace: Workspace,
    config: AggregatorConfig,
    *,
    budget: float | None,
    uri_count: int | None = None,
    state: Mapping[str, Any] | None = None,
) -> ArchiveSelector:
    """Return a loaded selector. Pass `uri_count` for a batch. With `budget`, a damaged router raises."""
    is_batch = uri_count is not None
    selector = ArchiveSelector(workspace, config, is_batch=is_batch, budget=budget, uri_count=uri_count, state=state)
    selector.reload_router()
    if selector.load_error and budget is not None:
        raise InputError(t"{OptionName('budget')} cannot be kept. {selector.load_error}")
    return selector
