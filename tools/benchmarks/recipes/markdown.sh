# A small driver for pulldown-cmark, with rustc's own best settings.
mkdir src .cargo
cp "$RECIPES/markdown.rs" src/main.rs
cat >Cargo.toml <<'END'
[package]
name = "markdown"
version = "0.1.0"
edition = "2021"
[dependencies]
pulldown-cmark = { version = "*", default-features = false }
[profile.release]
opt-level = "z"
lto = "fat"
codegen-units = 1
END
cat >.cargo/config.toml <<END
source.crates-io.replace-with = "debian"
source.debian.directory = "$PACKAGES/usr/share/cargo/registry"
${CARGO_TABLE-}
END
cargo build --release --offline
