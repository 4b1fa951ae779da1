from tests.builders.crawl_fixtures import crawl, load, workers  # noqa: F401
