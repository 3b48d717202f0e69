"""Known vulnerabilities in the OSV format: from a folder, a zip or an API."""
