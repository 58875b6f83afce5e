from contextful_kit.cli import main

raise SystemExit(main())
