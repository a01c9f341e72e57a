name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # A newer clippy may have new lints, so this is the `rust-version` of Cargo.toml.
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - if: runner.os == 'Linux'
        run: cargo fmt --all --check && cargo clippy --locked --workspace --all-targets -- -D warnings
      - name: Unit tests
        run: cargo test --locked --no-fail-fast --lib --bins
      - name: Tests of the program
        if: ${{ runner.os != 'Windows' && !cancelled() }}
        run: cargo test --locked --test cli
        # Some of these expect the archive and the cache in Linux's folders.
        continue-on-error: ${{ runner.os == 'macOS' }}
      # The tests in tests/ need Unix, so this task runs the program on Windows.
      - if: ${{ runner.os == 'Windows' && !cancelled() }}
        run: cargo xtask windows
