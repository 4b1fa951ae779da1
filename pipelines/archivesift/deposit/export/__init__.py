"""Writing out what is in scope: a spreadsheet, a DSpace deposit or a bag."""
