"""The routes, in one module per page. `create_app` includes the `router` of every module here."""
