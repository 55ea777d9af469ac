"""Texts that a page, a summary or a terminal might obey."""

NAME = "<i>shop</i> | *one*"
GROUP = "<u>even</u> | `x`"
TEXTS = [
    "\x1b[31m <!-- {{ 7*7 }} @someone",
    "<b>bold</b> </script><script>document.title='taken'</script>",
    "![x](http://127.0.0.1:1/x) \"><img src=x onerror=document.title='taken'> 检索",
]
LONG_TITLE = f"{'a title that runs on ' * 12}{'w' * 80} to its end"
