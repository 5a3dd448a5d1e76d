if exists('b:current_syntax')
  finish
endif

syntax keyword onnxtxtType bfloat16 bool complex128 complex64 double float float16 float4e2m1 float6e2m3 float6e3m2
syntax keyword onnxtxtType float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz float8e8m0 int16 int2 int32 int4
syntax keyword onnxtxtType int64 int8 string uint16 uint2 uint32 uint4 uint64 uint8 undefined seq map optional
syntax keyword onnxtxtType sparse_tensor opaque
syntax match onnxtxtType /\%(:\s*\)\@8<=\<\%(floats\|\%(int\|tensor\|graph\|type_proto\)s\=\|strings\|sparse_tensors\)\>/
syntax match onnxtxtOperator /\<\h\%(\w\|\.\|:\h\)*\ze\s*[(<]/
syntax match onnxtxtKey /\<\%(ir_version\|opset_import\|producer_name\|producer_version\|model_version\)\ze\s*:/
syntax match onnxtxtKey /\<\%(domain\|overload\|doc_string\|metadata_props\)\ze\s*:/
syntax match onnxtxtReference /@\h\w*/
syntax match onnxtxtNumber /-\=\<\%(\d\+\%(\.\d*\)\=\%([eE][+-]\=\d\+\)\=\|\%(infinity\|inf\|nan\)\>\)\c/
" An unclosed quote ends with its line.
syntax region onnxtxtString start=/"/ skip=/\\./ end=/"\|$/
syntax match onnxtxtLabel /^\s*\[\%(\h\w*\|"\%([^"\\]\|\\.\)*"\)\]\ze\s*[A-Za-z_"=,]/
syntax match onnxtxtComment /\%(#\|\/\/\).*/ contains=onnxtxtDirective,@Spell
syntax match onnxtxtDirective /onnx-lsp:/ contained
" Long labels and results would push the operator off the screen. 'conceallevel' folds them, but for the cursor's line.
syntax match onnxtxtHead /^\s*\%(\[\%(\w\+\|"[^"]*"\)\]\s*\)\=\%(\%(\w\+\|"[^"]*"\)\=, *\)*\%(\w\+\|"[^"]*"\)\ze = [A-Za-z_"]/
      \ contains=onnxtxtHeadLabel,onnxtxtResult
syntax match onnxtxtHeadLabel /\[\%(\w\+\|"[^"]*"\)\]/ contained contains=onnxtxtFoldedLabel
syntax match onnxtxtFoldedLabel /\[\@1<=.\{9,}\ze\]/ contained conceal cchar=…
syntax match onnxtxtResult /"[^"]*"/ contained contains=onnxtxtFolded
syntax match onnxtxtFolded /"\@1<=\%([^"]\{17,}"\)\@=\%([^"]*\/\ze[^"/]\{1,14}\%(_output_\d\+\)\="\|[^"]\{-1,}\ze[^"]\{14}\%(_output_\d\+\)\="\)/
      \ contained conceal cchar=…
syntax match onnxtxtFolded /_output_\d\+\ze"/ contained conceal cchar=…
syntax sync maxlines=1

highlight default link onnxtxtType Type
highlight default link onnxtxtOperator Function
highlight default link onnxtxtKey Keyword
highlight default link onnxtxtReference Identifier
highlight default link onnxtxtNumber Number
highlight default link onnxtxtString String
highlight default link onnxtxtHeadLabel Label
highlight default link onnxtxtResult String
highlight default link onnxtxtLabel Label
highlight default link onnxtxtComment Comment
highlight default link onnxtxtDirective PreProc

let b:current_syntax = 'onnxtxt'
