"""Why a document scores what it does."""
