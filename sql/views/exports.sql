-- One row per export and PDF that it held. An export that has been withdrawn has no rows.
--   collection: the collection that was exported
--   sha256: the PDF
--   format: csv, saf, bagit, marcxml, mods or folder; csv never counts as a deposit
--   output: where the export was written
--   exported_at: when (UTC)
--   mapping: for the format folder, the shipped mapping that was used; otherwise null
select collection, sha256, format, output, loaded_at as exported_at, mapping
from stored.exports
anti join (select collection, exported_at as loaded_at from stored.withdrawn_exports) as withdrawn
    using (collection, loaded_at)
