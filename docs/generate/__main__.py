import os
import tempfile

import django


def main() -> None:
    # Loading Django's settings creates a home with a root key, so they get a temporary one. The settings of the user's
    # own installation are dropped too.
    for name in list(os.environ):
        if name.startswith("LOOPTOWER_") or name in ("DATABASE_URL", "BROKER_URL"):
            del os.environ[name]
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(LOOPTOWER_HOME=home, DJANGO_SETTINGS_MODULE="looptower.settings")
        django.setup()
        from docs.generate.pages import files

        for path, text in files().items():
            if path.read_text() != text:
                path.write_text(text)
                print(f"Rewrote {os.path.relpath(path)}")


if __name__ == "__main__":
    main()
