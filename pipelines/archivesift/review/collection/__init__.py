"""One collection under review: its PDFs, its queue, and the ranking model."""
