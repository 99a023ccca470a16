"""One module a family of file formats. Each turns a binary stream into chunks of rows and problems."""
