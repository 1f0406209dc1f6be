fn main() -> std::process::ExitCode {
    mcpvisor_system::main(std::env::args_os().skip(1).collect())
}
