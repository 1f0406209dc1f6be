fn main() -> std::process::ExitCode {
    mcpvisor::cli::main(std::env::args_os().collect())
}
