"""All speed and memory benchmarks. Run them on an otherwise idle machine."""

from . import havok_speed, online_speed


def main() -> None:
    """Print the tables of both models."""
    havok_speed.main()
    online_speed.main()


if __name__ == "__main__":
    main()
