use std::io::{read_to_string, stdin, stdout, Result};

use pulldown_cmark::{html, Options, Parser};

fn main() -> Result<()> {
    let text = read_to_string(stdin())?;
    html::write_html(stdout().lock(), Parser::new_ext(&text, Options::all()))
}
