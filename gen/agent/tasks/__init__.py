"""Work that is not an edit of a Node or a patch: IBM's scheduler and Cloud Pak for Data's runtimes."""
