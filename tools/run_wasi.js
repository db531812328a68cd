// Runs a WASI program: node run_wasi.js PROGRAM [ARGUMENTS]
const { WASI } = require("node:wasi");
const fs = require("node:fs");

const args = process.argv.slice(2);
const wasi = new WASI({ version: "preview1", args, returnOnExit: true, preopens: { ".": "." } });
const code = new WebAssembly.Module(fs.readFileSync(args[0]));
const imports = { wasi_snapshot_preview1: wasi.wasiImport };
process.exitCode = wasi.start(new WebAssembly.Instance(code, imports));
