fn main() -> std::process::ExitCode {
    mcpvisor_reasoning::main(std::env::args_os().skip(1).collect())
}
