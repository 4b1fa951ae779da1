"""The review page: a web application that takes a librarian from an unlabelled crawl to a deposit."""
