from accelres.cli.main import main

raise SystemExit(main())
