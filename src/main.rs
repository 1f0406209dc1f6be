fn main() -> std::process::ExitCode {
    mcpvisor::main(std::env::args_os().collect())
}
