fn main() {
    // `cfg(native)` marks the code that needs an operating system: files, sockets, threads or Node.
    println!("cargo::rustc-check-cfg=cfg(native)");
    // scripts/build-wasm.mjs sets `cfg(wasm_extended)` for the second WebAssembly module.
    println!("cargo::rustc-check-cfg=cfg(wasm_extended)");
    if std::env::var("CARGO_CFG_TARGET_FAMILY").as_deref() != Ok("wasm") {
        println!("cargo::rustc-cfg=native");
        napi_build::setup();
    }
}
