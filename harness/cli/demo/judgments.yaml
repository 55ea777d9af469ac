# The demo's queries by group, with model-labelled judgments: no person has checked them.
# 3: the answer. 2: a good alternative, or a guide that holds the answer. 1: related.
identifier:
  json.dumps: {3: [json.dumps], 2: [json], 1: [json.dump]}
  json.load: {3: [json.load], 1: [json.loads, json]}
  os.path.join: {3: [os.path.join], 1: [pathlib.PurePath.joinpath]}
  makedirs: {3: [os.makedirs], 1: [pathlib.Path.mkdir, os.removedirs]}
  os.walk: {3: [os.walk], 1: [os.fwalk]}
  OrderedDict: {3: [collections.OrderedDict], 1: [collections]}
  namedtuple: {3: [collections.namedtuple], 2: [typing.NamedTuple], 1: [collections]}
  Counter: {3: [collections.Counter], 1: [collections, collections.Counter.most_common]}
  most_common: {3: [collections.Counter.most_common], 1: [collections.Counter]}
  chainmap: {3: [collections.ChainMap], 1: [collections]}
  lru_cache: {3: [functools.lru_cache], 1: [functools.cache]}
  functools.partial: {3: [functools.partial], 1: [functools.partialmethod]}
  wraps: {3: [functools.wraps], 2: [functools.update_wrapper]}
  contextmanager: {3: [contextlib.contextmanager], 1: [contextlib.asynccontextmanager, guide/context-managers]}
  ExitStack: {3: [contextlib.ExitStack], 1: [contextlib.AsyncExitStack]}
  deepcopy: {3: [copy.deepcopy], 2: [copy]}
  dataclass: {3: [dataclasses.dataclass], 1: [dataclasses.make_dataclass, dataclasses.field]}
  asdict: {3: [dataclasses.asdict], 1: [dataclasses.astuple]}
  ArgumentParser: {3: [argparse.ArgumentParser], 2: [argparse]}
  ConfigParser: {3: [configparser.ConfigParser, configparser], 1: [configparser.RawConfigParser]}
  b64encode: {3: [base64.b64encode], 1: [base64.standard_b64encode, base64.urlsafe_b64encode]}
  bisect_left: {3: [bisect.bisect_left], 1: [bisect.bisect_right, bisect.insort_left]}
  SequenceMatcher: {3: [difflib.SequenceMatcher], 1: [difflib, difflib.SequenceMatcher.ratio]}
  heappush: {3: [heapq.heappush], 2: [heapq], 1: [heapq.heappushpop]}
  re.sub: {3: [re.sub], 1: [re.subn, re]}
  re.match: {3: [re.match], 1: [re.fullmatch, re.search, re]}
  findall: {3: [re.findall, xml.etree.ElementTree.Element.findall], 2: [xml.etree.ElementTree.ElementTree.findall]}
  shutil.copy: {3: [shutil.copy], 2: [shutil.copy2], 1: [shutil.copyfile]}
  rmtree: {3: [shutil.rmtree]}
  subprocess.run: {3: [subprocess.run], 2: [subprocess], 1: [subprocess.CompletedProcess]}
  Popen: {3: [subprocess.Popen], 1: [subprocess, subprocess.Popen.communicate]}
  check_output: {3: [subprocess.check_output], 1: [subprocess]}
  NamedTemporaryFile: {3: [tempfile.NamedTemporaryFile], 1: [tempfile.TemporaryFile, tempfile]}
  Thread: {3: [threading.Thread], 2: [threading], 1: [threading.Thread.start]}
  Queue.get: {3: [queue.Queue.get], 2: [asyncio.Queue.get], 1: [queue.Queue.get_nowait]}
  getLogger: {3: [logging.getLogger], 1: [logging.Logger]}
  basicConfig: {3: [logging.basicConfig]}
  RotatingFileHandler: {3: [logging.handlers.RotatingFileHandler], 1: [logging.handlers.TimedRotatingFileHandler]}
  mock.patch: {3: [unittest.mock.patch]}
  MagicMock: {3: [unittest.mock.MagicMock], 1: [unittest.mock.Mock, unittest.mock.NonCallableMagicMock]}
  assertRaises: {3: [unittest.TestCase.assertRaises], 1: [unittest.TestCase.assertRaisesRegex]}
  urlparse: {3: [urllib.parse.urlparse], 1: [urllib.parse.urlsplit, urllib.parse]}
  asyncio.gather: {3: [asyncio.gather]}
  wait_for: {3: [asyncio.wait_for], 2: [threading.Condition.wait_for, asyncio.Condition.wait_for]}
  timedelta: {3: [datetime.timedelta]}
  datetime.now: {3: [datetime.datetime.now], 1: [datetime.datetime.utcnow]}
  Path: {3: [pathlib.Path], 2: [pathlib.PurePath], 1: [os.path]}
  ZipFile: {3: [zipfile.ZipFile], 2: [zipfile]}
  Decimal: {3: [decimal.Decimal], 2: [decimal]}
  Enum: {3: [enum.Enum], 1: [enum.IntEnum, enum.StrEnum]}
  TypedDict: {3: [typing.TypedDict], 1: [typing.is_typeddict]}
  __slots__: {3: [guide/attribute-access], 2: [guide/specialnames]}
  __getattr__: {3: [guide/attribute-access], 2: [guide/specialnames], 1: [guide/attribute-references]}
  __getitem__: {3: [guide/sequence-types], 2: [guide/specialnames, guide/subscriptions]}
  __enter__: {3: [guide/context-managers], 2: [guide/with], 1: [guide/specialnames, guide/compound]}
  __hash__: {3: [guide/customization], 2: [guide/specialnames]}
  str.startswith: {3: [guide/string-methods]}
  dict.setdefault: {3: [guide/typesmapping], 1: [collections.OrderedDict.setdefault]}
  nonlocal: {3: [guide/nonlocal], 1: [guide/naming, guide/execmodel]}
  lambda: {3: [guide/lambda], 1: [guide/function]}
natural-language:
  parse a json string: {3: [json.loads], 2: [json], 1: [json.load]}
  write an object to a file as json: {3: [json.dump], 2: [json], 1: [json.dumps]}
  delete a directory and everything in it: {3: [shutil.rmtree], 1: [os.removedirs, pathlib.Path.rmdir]}
  copy a whole directory tree: {3: [shutil.copytree], 1: [shutil]}
  move a file to another folder: {3: [shutil.move], 2: [pathlib.Path.rename], 1: [os.renames, pathlib.Path.replace]}
  check whether a file exists: {3: [os.path.exists, pathlib.Path.exists], 2: [os.path.isfile, pathlib.Path.is_file]}
  size of a file in bytes: {3: [os.path.getsize], 1: [pathlib.Path.stat]}
  when was a file last modified: {3: [os.path.getmtime], 1: [os.path.getctime, pathlib.Path.stat]}
  find files matching a wildcard pattern:
    {3: [glob.glob, pathlib.Path.glob], 2: [glob.iglob, pathlib.Path.rglob], 1: [fnmatch.fnmatch, fnmatch.filter]}
  create missing parent directories: {3: [os.makedirs], 2: [pathlib.Path.mkdir]}
  how much free disk space is left: {3: [shutil.disk_usage]}
  find an executable on the path: {3: [shutil.which], 1: [os.get_exec_path]}
  read an environment variable: {3: [os.getenv], 1: [os.getenvb]}
  expand the tilde to the home directory: {3: [os.path.expanduser, pathlib.Path.expanduser], 1: [pathlib.Path.home]}
  make a temporary directory: {3: [tempfile.TemporaryDirectory, tempfile.mkdtemp], 1: [tempfile]}
  are two files the same: {3: [filecmp.cmp], 2: [os.path.samefile, pathlib.Path.samefile], 1: [filecmp]}
  create a zip archive from a folder: {3: [shutil.make_archive], 2: [zipfile.ZipFile], 1: [zipfile.ZipFile.write]}
  extract all files from an archive:
    {3: [shutil.unpack_archive, zipfile.ZipFile.extractall, tarfile.TarFile.extractall], 1: [zipfile.ZipFile.extract]}
  run a command and capture its output:
    {3: [subprocess.run, subprocess.check_output], 2: [subprocess.getoutput, subprocess.getstatusoutput, subprocess]}
  escape a string for the shell: {3: [shlex.quote], 2: [shlex.join]}
  parse command line arguments: {3: [argparse, argparse.ArgumentParser], 2: [getopt, getopt.getopt]}
  read settings from an ini file:
    {3: [configparser, configparser.RawConfigParser.read], 2: [configparser.ConfigParser]}
  detect the delimiter of a csv file: {3: [csv.Sniffer, csv.Sniffer.sniff], 1: [csv]}
  count how often each item occurs: {3: [collections.Counter], 2: [collections.Counter.most_common]}
  largest n items of a list: {3: [heapq.nlargest], 1: [heapq.nsmallest]}
  insert into a list and keep it sorted: {3: [bisect.insort_right, bisect.insort_left], 1: [bisect.bisect_left]}
  priority queue: {3: [queue.PriorityQueue, heapq], 2: [asyncio.PriorityQueue]}
  cache the results of a function: {3: [functools.lru_cache, functools.cache]}
  sort with a comparison function: {3: [functools.cmp_to_key], 2: [guide/typesseq]}
  difference between shallow and deep copy: {3: [copy], 2: [copy.deepcopy, copy.copy]}
  ignore an exception: {3: [contextlib.suppress], 1: [guide/try]}
  send printed output to a file for a while: {3: [contextlib.redirect_stdout], 1: [contextlib.redirect_stderr]}
  find similar words to suggest a spelling: {3: [difflib.get_close_matches], 1: [difflib.SequenceMatcher, difflib]}
  show the differences between two texts:
    {3: [difflib.unified_diff, difflib.ndiff, difflib.context_diff], 2: [difflib, difflib.Differ, difflib.HtmlDiff]}
  replace text with a regular expression: {3: [re.sub], 2: [re.subn], 1: [re]}
  regular expression syntax special characters: {3: [re], 1: [re.escape]}
  remove common indentation from text: {3: [textwrap.dedent], 2: [inspect.cleandoc], 1: [textwrap.indent]}
  wrap long lines to a width: {3: [textwrap.wrap, textwrap.fill], 2: [textwrap.TextWrapper, textwrap.TextWrapper.wrap]}
  escape html special characters: {3: [html.escape], 1: [html.unescape]}
  pick a random element from a list: {3: [random.Random.choice], 2: [random.Random.choices, random.Random.sample]}
  generate a secure random token: {3: [secrets.token_urlsafe, secrets.token_hex], 2: [secrets.token_bytes, secrets]}
  generate a random unique id: {3: [uuid.uuid4], 2: [uuid], 1: [uuid.uuid1]}
  ask for a password without showing it: {3: [getpass.unix_getpass], 2: [getpass, getpass.win_getpass]}
  sha256 checksum of a file: {3: [hashlib.file_digest]}
  standard deviation of a sample: {3: [statistics.stdev], 2: [statistics.pstdev], 1: [statistics, statistics.variance]}
  fit a straight line to data: {3: [statistics.linear_regression], 1: [statistics.correlation]}
  number of days in a month: {3: [calendar.monthrange]}
  parse a date from a string:
    {3: [datetime.datetime.strptime, datetime.datetime.fromisoformat, datetime.date.fromisoformat]}
  convert a unix timestamp to a datetime:
    {3: [datetime.datetime.fromtimestamp], 2: [datetime.datetime.utcfromtimestamp], 1: [datetime.date.fromtimestamp]}
  measure how long code takes to run: {3: [timeit, timeit.timeit], 2: [timeit.Timer, timeit.Timer.timeit]}
  print the stack trace of an exception:
    {3: [traceback.print_exc, traceback.print_exception], 2: [traceback.format_exc, traceback.print_tb], 1: [traceback]}
  start a new log file every day:
    {3: [logging.handlers.TimedRotatingFileHandler], 1: [logging.handlers.RotatingFileHandler]}
  hide warnings: {3: [warnings.filterwarnings, warnings.simplefilter], 2: [warnings.catch_warnings]}
  send an email: {3: [smtplib.SMTP.sendmail, smtplib.SMTP.send_message], 2: [smtplib, smtplib.SMTP]}
  build a url query string from a dict: {3: [urllib.parse.urlencode], 1: [urllib.parse.quote_plus]}
  download the contents of a url: {3: [urllib.request.urlopen, urllib.request.urlretrieve], 2: [urllib.request]}
  guess the content type of a file: {3: [mimetypes.guess_type, mimetypes], 2: [mimetypes.MimeTypes.guess_type]}
  wait for a thread to finish: {3: [threading.Thread.join], 1: [threading.Thread.is_alive]}
  call a function after a delay: {3: [threading.Timer], 2: [sched, sched.scheduler.enter]}
  run several coroutines concurrently: {3: [asyncio.gather], 2: [asyncio.wait, asyncio.create_task, asyncio.as_completed]}
  run blocking code from async code: {3: [asyncio.to_thread]}
  safely evaluate a string holding a literal: {3: [ast.literal_eval]}
  get the parameters of a function: {3: [inspect.signature], 2: [inspect.Signature, inspect.getfullargspec]}
  compare floats in a unit test: {3: [unittest.TestCase.assertAlmostEqual], 1: [unittest.TestCase.assertNotAlmostEqual]}
  does finally run after return: {3: [guide/try], 2: [guide/return, guide/compound]}
  raise an exception from another one: {3: [guide/raise], 1: [guide/exceptions]}
  else clause on a loop: {3: [guide/for, guide/while], 2: [guide/break, guide/compound]}
  operator precedence table: {3: [guide/operator-summary]}
  format a number with a thousands separator: {3: [guide/formatstrings], 1: [locale.format_string]}
  pad and align text to a fixed width: {3: [guide/formatstrings, guide/string-methods]}
  strip whitespace from both ends of a string: {3: [guide/string-methods]}
  backslash escape sequences and raw strings: {3: [guide/strings]}
  which values count as false: {3: [guide/truth], 2: [guide/booleans]}
  mutable default argument values: {3: [guide/function], 2: [guide/calls, guide/compound]}
  variable scope in nested functions: {3: [guide/naming, guide/execmodel], 2: [guide/nonlocal], 1: [guide/global]}
  unpack a sequence into variables with a star: {3: [guide/assignment], 1: [guide/exprlists]}
  relative import from a parent package: {3: [guide/import], 1: [importlib.import_module]}
  overload the addition operator in a class: {3: [guide/numeric-types], 2: [guide/specialnames], 1: [guide/binary]}
  how descriptors work: {3: [guide/attribute-access], 2: [guide/specialnames]}
  write a metaclass: {3: [guide/specialnames], 1: [guide/class, abc.ABCMeta]}
  structural pattern matching with case: {3: [guide/compound]}
  set a breakpoint and step through code: {3: [guide/debugger, pdb], 2: [pdb.Pdb.do_break], 1: [pdb.Pdb.do_step]}
  iterate over the keys and values of a dictionary: {3: [guide/typesmapping], 1: [collections.OrderedDict.items]}
  append to a list or remove an item: {3: [guide/typesseq-mutable], 2: [guide/typesseq]}
  floor division and modulo of negative numbers: {3: [guide/binary]}
  identity versus equality of objects: {3: [guide/comparisons], 2: [guide/objects]}
  name mangling of private attributes: {3: [guide/atom-identifiers], 2: [guide/id-classes, guide/identifiers]}
  when objects are garbage collected: {3: [guide/objects], 2: [guide/customization], 1: [weakref.finalize]}
  hexadecimal and binary number literals: {3: [guide/integers], 1: [guide/numbers]}
