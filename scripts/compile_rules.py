"""Write index_data/rules.json from index_data/rules/*.toml. Run it after every change to a rule."""

import sys

from accelres.knowledge.database import bundle_path, render_bundle, source_entries
from accelres.model.errors import AccelresError
from accelres.support.files import write_atomically

if __name__ == "__main__":
    try:
        entries = source_entries()
        write_atomically(bundle_path(), render_bundle(entries).encode())
    except AccelresError as error:
        sys.exit(f"error: {error}")
    print(f"wrote {len(entries)} rules to {bundle_path().name}")
