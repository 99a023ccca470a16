"""Files and folders in, Arrow tables of documents out."""
