// The kernel cannot start an arm64 program, so an emulated Node starts its children through the script that started it.
process.execPath = process.env.EMULATED_NODE;
